#include <fcntl.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/words.h"
#include "lib/os/oom.h"
#include "lib/os/pipes.h"
#include "lib/os/worker.h"
#include "lib/wire/name_runs.h"
#include "supervisor/crashes.h"
#include "supervisor/debuggers.h"
#include "supervisor/examine.h"
#include "supervisor/exec.h"
#include "supervisor/gdb_session.h"
#include "supervisor/hang_watch.h"
#include "supervisor/inspect.h"
#include "supervisor/job_dirs.h"
#include "supervisor/lease.h"
#include "supervisor/leftovers.h"
#include "supervisor/pmi_sockets.h"
#include "supervisor/profile.h"
#include "supervisor/reap.h"
#include "supervisor/signal_ranks.h"
#include "supervisor/state.h"
#include "supervisor/stdin.h"
#include "supervisor/stdout.h"

enum {
    /* At the end: a thread may be stuck on a file system, and libpmix may be deadlocked. */
    KILL_TIMEOUT_MS = 10000,
    PMIX_STOP_TIMEOUT_MS = 1500,
};

static void send_to_head(void *ctx, const ProtobufCMessage *body)
{
    struct supervisor *supervisor = ctx;

    if (supervisor->closing)
        return;
    struct blob *packed = body->descriptor == &output__descriptor
                              ? supervisor_pack_output(supervisor, (const Output *)body)
                              : msg_pack(body);
    supervisor->ops.to_head(supervisor->ctx, packed, msg_is_bulk(body));
}

static void on_batch_timer(void *ctx)
{
    rank_batcher_flush(&((struct supervisor *)ctx)->batcher);
}

void supervisor_send(struct supervisor *supervisor, const ProtobufCMessage *body)
{
    if (body->descriptor == &phase__descriptor)
        supervisor_note_phase(supervisor, (const Phase *)body);
    rank_batcher_send(&supervisor->batcher, body, clock_now());
    if (supervisor->batcher.held)
        timer_set(supervisor->batch_timer, rank_batcher_deadline(&supervisor->batcher));
}

const char *supervisor_topology_xml(void *ctx)
{
    struct supervisor *supervisor = ctx;
    struct host_facts *facts = supervisor->config->facts;

    if (!facts->topology_xml && !topology_is_described() && (facts->topology_xml = topology_export_whole()))
        supervisor->ops.explored(supervisor->ctx, facts->topology_xml);
    return facts->topology_xml;
}

struct worker *supervisor_inspector(struct supervisor *supervisor)
{
    if (!supervisor->inspector)
        supervisor->inspector = worker_new(supervisor->loop);
    return supervisor->inspector;
}

void supervisor_rearm(struct supervisor *supervisor)
{
    timer_set(supervisor->job_timer, local_job_deadline(supervisor->local));
}

void supervisor_close_event(struct event **event)
{
    if (!*event)
        return;
    int fd = event_get_fd(*event);
    event_free(*event);
    close(fd);
    *event = NULL;
}

static void send_for_job(void *ctx, const ProtobufCMessage *body)
{
    struct supervisor *supervisor = ctx;

    supervisor_send(supervisor, body);
    if (body->descriptor == &exit__descriptor) {
        const Exit *exit = (const Exit *)body;

        pmi_server_rank_ended(supervisor->pmi, exit->world, exit->rank);
    }
}

static void quit(void *ctx, int signo)
{
    struct supervisor *supervisor = ctx;
    char *why = xasprintf("its daemon was told to end by %s", words_signal(signo).text);

    if (signo == SIGTERM && local_job_has_ranks(supervisor->local))
        supervisor_send(supervisor, &(Leaving){WIRE(leaving), .why = why}.base);
    else
        supervisor->ops.broken(supervisor->ctx, why);
    free(why);
}

static const struct local_job_ops local_job_ops = {
    .send = send_for_job,
    .launch = supervisor_launch_world,
    .cancel = supervisor_cancel_world,
    .signal = supervisor_signal_rank,
    .is_ending = supervisor_is_ending,
    .watch = supervisor_watch_stream,
    .has_output = supervisor_has_output,
    .feed = supervisor_write_input,
    .unread = supervisor_unread_input,
    .release = supervisor_release_world,
    .quit = quit,
};

static void on_job_timer(void *ctx)
{
    struct supervisor *supervisor = ctx;

    local_job_tick(supervisor->local, clock_now());
    supervisor_rearm(supervisor);
}

static void on_oom_timer(void *ctx)
{
    struct supervisor *supervisor = ctx;

    oom_refresh(supervisor->oom, clock_now());
    timer_set(supervisor->oom_timer, clock_now() + OOM_REFRESH_INTERVAL_MS);
}

static void on_scan_expiry(void *ctx)
{
    ((struct supervisor *)ctx)->scanned = false;
}

static void on_stray(void *ctx, pid_t pid, int status, const struct rusage *usage)
{
    struct supervisor *supervisor = ctx;

    if (supervisor_claim_early_exit(supervisor, pid, status, usage))
        return;
    supervisor_orphan_reaped(supervisor, pid, usage);
    if (!LIST_EMPTY(&supervisor->outlived))
        timer_set(supervisor->outlived_timer, 0);
    leftovers_orphan_reaped(supervisor->leftovers);
}

void supervisor_signalled(struct supervisor *supervisor, int signo, bool at_node)
{
    supervisor->wind_down.terminated |= signo == SIGTERM;
    if (signo == SIGTERM) /* a batch system may be about to kill the wrappers by which programs are known */
        supervisor_scan_members(supervisor);
    local_job_signalled(supervisor->local, signo, at_node, clock_now());
    supervisor_rearm(supervisor);
}

static void send_for_pmix(void *ctx, const ProtobufCMessage *body)
{
    supervisor_send(ctx, body);
}

static bool make_dirs(void *ctx, uint32_t world_id, struct error *err)
{
    struct supervisor *supervisor = ctx;
    struct supervised_world *world = map_get(&supervisor->worlds, world_id);
    struct private_dir *temp = &supervisor->config->temp;

    supervisor->uses_pmix = true;
    return world ? supervisor_job_make_dirs(world->job, err) : private_dir_make(temp, temp->path, err);
}

static void log_for_rank(void *ctx, uint32_t world, uint32_t rank, int stream, const char *text)
{
    struct supervisor *supervisor = ctx;

    local_job_log(supervisor->local, world, rank, stream, text, clock_now());
    supervisor_rearm(supervisor);
}

static void remove_later(void *ctx, uint32_t world_id, const char *path, bool recursive)
{
    struct supervisor *supervisor = ctx;
    struct supervised_world *world = map_get(&supervisor->worlds, world_id);

    if (world)
        supervisor_job_remove_later(world->job, path, recursive);
}

static void pmix_broken(void *ctx, const struct error *err)
{
    struct supervisor *supervisor = ctx;
    char *why = xasprintf("%s%s%s", err->text, *err->hint ? "; " : "", err->hint);

    supervisor->ops.broken(supervisor->ctx, why);
    free(why);
}

static struct pmix_service *serve_pmix(struct supervisor *supervisor)
{
    const struct boot *boot = supervisor->config->facts->boot;
    struct pmix_service_config config = {
        .node = boot->node,
        .host = boot->host,
        .pool = boot->pool,
        .topology = supervisor->topology,
        .topology_xml = supervisor_topology_xml,
        .dir = supervisor->config->temp.path,
        .head = {send_for_pmix, supervisor},
        .make_dirs = make_dirs,
        .log = log_for_rank,
        .remove_later = remove_later,
        .broken = pmix_broken,
        .ctx = supervisor,
    };

    return pmix_service_new(supervisor->loop, &config);
}

static void dispatch(void *ctx, const Msg *msg);

struct supervisor *supervisor_new(struct event_base *loop, struct reaper *reaper,
                                  struct supervisor_config *config, const struct supervisor_ops *ops,
                                  void *ctx)
{
    struct supervisor *supervisor = xmalloc(sizeof *supervisor);

    *supervisor = (struct supervisor){.loop = loop,
                                      .reaper = reaper,
                                      .config = config,
                                      .ops = *ops,
                                      .ctx = ctx,
                                      .identity = config->facts->identity,
                                      .topology = config->facts->topology};
    supervisor->wind_down.in_allocation = supervisor->identity.in_allocation;
    pipes_prepare();
    supervisor->dev_null = open("/dev/null", O_RDWR | O_CLOEXEC);
    supervisor->scratch = xmalloc(SUPERVISOR_READ_SIZE);
    supervisor->local = local_job_new(supervisor->identity.node, supervisor->identity.in_allocation,
                                      &local_job_ops, supervisor);
    supervisor->pmi = supervisor_pmi_new(supervisor);
    supervisor->pmix = serve_pmix(supervisor);
    supervisor->spawners[0] = worker_new(loop);
    supervisor->oom = oom_new("");
    supervisor->hang_watch = hang_watch_new(supervisor);
    supervisor->leftovers = leftovers_new(supervisor);
    supervisor->lease =
        supervisor_lease_new(loop, supervisor->local, supervisor->leftovers, dispatch, supervisor);
    supervisor->batcher.sink = (struct sink){send_to_head, supervisor};
    supervisor->batch_timer = timer_new(loop, on_batch_timer, supervisor);
    supervisor->job_timer = timer_new(loop, on_job_timer, supervisor);
    supervisor->outlived_timer = timer_new(loop, supervisor_review_outlived, supervisor);
    supervisor->scan_expiry = timer_new(loop, on_scan_expiry, supervisor);
    supervisor->oom_timer = timer_new(loop, on_oom_timer, supervisor);
    timer_set(supervisor->oom_timer, clock_now() + OOM_REFRESH_INTERVAL_MS);
    reaper_on_stray(reaper, on_stray, supervisor);
    return supervisor;
}

static void dispatch(void *ctx, const Msg *msg)
{
    struct supervisor *supervisor = ctx;

    switch (msg->body_case) {
    case MSG__BODY_LINGER:
        leftovers_linger(supervisor->leftovers, msg->linger);
        break;
    case MSG__BODY_START:
    case MSG__BODY_SIGNAL:
    case MSG__BODY_CREDIT:
    case MSG__BODY_INPUT:
        wind_down_note(&supervisor->wind_down, msg, clock_now());
        local_job_receive(supervisor->local, msg, clock_now());
        supervisor_rearm(supervisor);
        break;
    case MSG__BODY_CLEAN:
        supervisor_clean(supervisor, msg->clean);
        break;
    case MSG__BODY_FILE_PIECE:
        supervisor_store(supervisor, msg->file_piece);
        break;
    case MSG__BODY_INSPECT:
        supervisor_inspect(supervisor, msg->inspect);
        break;
    case MSG__BODY_DEBUG:
        supervisor_debug(supervisor, msg->debug);
        break;
    case MSG__BODY_EXAMINE:
        supervisor_examine(supervisor, msg->examine);
        break;
    default:
        if (msg->body_case == MSG__BODY_RELEASE)
            hang_watch_release(supervisor->hang_watch);
        pmi_server_receive(supervisor->pmi, msg);
        pmix_service_receive(supervisor->pmix, msg);
    }
}

void supervisor_receive(struct supervisor *supervisor, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_START) {
        name_runs_restore(msg->start);
        rank_batcher_add_world(&supervisor->batcher, msg->start);
    }
    supervisor_lease_receive(supervisor->lease, msg);
}

void supervisor_set_lease(struct supervisor *supervisor, msec_t until)
{
    supervisor_lease_set(supervisor->lease, until);
}

void supervisor_lose_head(struct supervisor *supervisor, bool vanished)
{
    supervisor->wind_down.head_gone_at = clock_now();
    supervisor->wind_down.head_vanished = vanished;
    if (!vanished || !supervisor->config->facts->boot->pool->join)
        local_job_discard_output(supervisor->local, clock_now());
    supervisor_rearm(supervisor);
}

static void receive_for_head(void *ctx, const Msg *msg)
{
    supervisor_receive(ctx, msg);
}

bool supervisor_winds_down(struct supervisor *supervisor)
{
    return wind_down_step(&supervisor->wind_down, supervisor->local, clock_now(), receive_for_head,
                          supervisor);
}

static void kill_everything(struct supervisor *supervisor)
{
    MAP_EACH (entry, &supervisor->worlds) {
        const struct supervised_world *world = entry->value;

        supervisor_cancel_world(supervisor, world->id);
        for (const struct supervised_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
            supervisor_signal_rank(supervisor, world->id, rank->id, SIGKILL, true);
            if (rank->state == RANK_RUNNING)
                reaper_forget(supervisor->reaper, rank->pid);
        }
    }
    worker_free(supervisor->inspector);
    for (int i = 0; i < SUPERVISOR_SPAWNERS; i++)
        worker_free(supervisor->spawners[i]);
    gdb_sessions_clear(supervisor);
    reaper_on_stray(supervisor->reaper, NULL, NULL);
    leftovers_kill(supervisor->leftovers);
}

/* Has this process killed, so that the node cleans up in its place, unless it is called again within
 * `timeout`. */
static void set_kill_timer(timer_t timer, msec_t timeout)
{
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {timeout / 1000, timeout % 1000 * 1000000L}},
                  NULL);
}

void supervisor_free(struct supervisor *supervisor)
{
    timer_t timer;

    if (timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer) < 0)
        die_of_errno("make a timer");
    supervisor->closing = true;
    set_kill_timer(timer, KILL_TIMEOUT_MS);
    kill_everything(supervisor);
    set_kill_timer(timer, PMIX_STOP_TIMEOUT_MS);
    pmix_service_free(supervisor->pmix);
    timer_delete(timer);
    MAP_EACH (entry, &supervisor->worlds)
        supervisor_release_world(supervisor, entry->id);
    map_clear(&supervisor->worlds, NULL);
    supervisor_job_free(supervisor->job);
    crashes_free(supervisor->crashes);
    pmi_server_free(supervisor->pmi);
    supervisor_lease_free(supervisor->lease);
    local_job_free(supervisor->local);
    rank_batcher_clear(&supervisor->batcher);
    timer_free(supervisor->batch_timer);
    timer_free(supervisor->job_timer);
    timer_free(supervisor->oom_timer);
    timer_free(supervisor->outlived_timer);
    timer_free(supervisor->scan_expiry);
    leftovers_free(supervisor->leftovers);
    hang_watch_free(supervisor->hang_watch);
    profiler_free(supervisor->profiler);
    oom_free(supervisor->oom);
    free(supervisor->scratch);
    free(supervisor->topology_file);
    close(supervisor->dev_null);
    free(supervisor);
}
