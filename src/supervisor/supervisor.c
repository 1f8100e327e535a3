#include <fcntl.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/words.h"
#include "lib/os/oom.h"
#include "lib/os/pipes.h"
#include "supervisor/state.h"

enum {
    SIGTERM_LAG = 1000,         /* between a batch system's hosts */
    LONGEST_GRACE = 10 * 60000, /* in case its SIGKILL does not follow */
    /* At the end: a thread may be stuck on a file system, and libpmix may be deadlocked. */
    KILL_PATIENCE = 10000,
    PMIX_PATIENCE = 1500,
};

void host_send(struct host *host, const ProtobufCMessage *body)
{
    if (!host->closing)
        host->ops.to_head(host->ctx, body);
}

const char *host_topology_xml(void *ctx)
{
    struct host *host = ctx;
    struct host_facts *facts = host->config->facts;

    if (!facts->topology_xml && !topology_is_described() && (facts->topology_xml = topology_export_whole()))
        host->ops.explored(host->ctx, facts->topology_xml);
    return facts->topology_xml;
}

void host_rearm(struct host *host)
{
    alarm_set(host->node_alarm, node_deadline(host->node));
}

void host_close_event(struct event **event)
{
    if (!*event)
        return;
    int fd = event_get_fd(*event);
    event_free(*event);
    close(fd);
    *event = NULL;
}

static void send_for_node(void *ctx, const ProtobufCMessage *body)
{
    struct host *host = ctx;

    host_send(host, body);
    if (body->descriptor == &exit__descriptor) {
        const Exit *exit = (const Exit *)body;

        pmi_server_rank_ended(host->pmi, exit->world, exit->rank);
    }
}

static void quit(void *ctx, int signo)
{
    struct host *host = ctx;
    char *why = xasprintf("its daemon was told to end by %s", words_signal(signo).text);

    host->ops.broken(host->ctx, why);
    free(why);
}

static const struct node_ops node_ops = {
    .send = send_for_node,
    .launch = host_launch,
    .cancel = host_cancel,
    .signal = host_signal,
    .is_ending = host_is_ending,
    .watch = host_watch,
    .has_output = host_has_output,
    .feed = host_feed,
    .unread = host_unread_input,
    .release = host_release,
    .quit = quit,
};

static void on_node_alarm(void *ctx)
{
    struct host *host = ctx;

    node_tick(host->node, clock_now());
    host_rearm(host);
}

static void on_oom_alarm(void *ctx)
{
    struct host *host = ctx;

    oom_refresh(host->oom, clock_now());
    alarm_set(host->oom_alarm, clock_now() + OOM_REFRESH_INTERVAL);
}

static void on_scan_expiry(void *ctx)
{
    ((struct host *)ctx)->scanned = false;
}

static void on_stray(void *ctx, pid_t pid, int status, const struct rusage *usage)
{
    struct host *host = ctx;

    if (host_claim(host, pid, status, usage))
        return;
    host_orphan_reaped(host, pid, usage);
    if (!LIST_EMPTY(&host->outlived))
        alarm_set(host->outlived_alarm, 0);
    leftovers_orphan_reaped(host->leftovers);
}

void host_signalled(struct host *host, int signo, bool at_node)
{
    host->terminated |= signo == SIGTERM;
    if (signo == SIGTERM) /* a batch system may be about to kill the wrappers by which programs are known */
        host_scan_members(host);
    node_signalled(host->node, signo, at_node, clock_now());
    host_rearm(host);
}

static void send_for_pmix(void *ctx, const ProtobufCMessage *body)
{
    host_send(ctx, body);
}

static bool make_folders(void *ctx, uint32_t world_id, struct error *err)
{
    struct host *host = ctx;
    struct host_world *world = map_get(&host->worlds, world_id);
    struct folder *temp = &host->config->temp;

    return world ? host_job_make_folders(world->job, err) : folder_make(temp, temp->path, err);
}

static void log_for_rank(void *ctx, uint32_t world, uint32_t rank, int stream, const char *text)
{
    struct host *host = ctx;

    node_log(host->node, world, rank, stream, text, clock_now());
    host_rearm(host);
}

static void remove_later(void *ctx, uint32_t world_id, const char *path, bool recursive)
{
    struct host *host = ctx;
    struct host_world *world = map_get(&host->worlds, world_id);

    if (world)
        host_job_remove_later(world->job, path, recursive);
}

static void pmix_broken(void *ctx, const struct error *err)
{
    struct host *host = ctx;
    char *why = xasprintf("%s%s%s", err->text, *err->hint ? "; " : "", err->hint);

    host->ops.broken(host->ctx, why);
    free(why);
}

static struct pmix_service *serve_pmix(struct host *host)
{
    const struct boot *boot = host->config->facts->boot;
    struct pmix_service_config config = {
        .node = boot->node,
        .host = boot->host,
        .pool = boot->pool,
        .topology = host->topology,
        .topology_xml = host_topology_xml,
        .folder = host->config->temp.path,
        .head = {send_for_pmix, host},
        .make_folders = make_folders,
        .log = log_for_rank,
        .remove_later = remove_later,
        .broken = pmix_broken,
        .ctx = host,
    };

    return pmix_service_new(host->loop, &config);
}

static void obey(void *ctx, const Msg *msg);

struct host *host_new(struct event_base *loop, struct reaper *reaper, struct supervisor_config *config,
                      const struct host_ops *ops, void *ctx)
{
    struct host *host = xmalloc(sizeof *host);

    *host = (struct host){.loop = loop,
                          .reaper = reaper,
                          .config = config,
                          .ops = *ops,
                          .ctx = ctx,
                          .identity = config->facts->identity,
                          .topology = config->facts->topology};
    pipes_prepare();
    host->dev_null = open("/dev/null", O_RDWR | O_CLOEXEC);
    host->scratch = xmalloc(HOST_READ_SIZE);
    host->node = node_new(host->identity.node, host->identity.in_allocation, &node_ops, host);
    host->pmi = host_pmi_new(host);
    host->pmix = serve_pmix(host);
    host->spawners[0] = worker_new(loop);
    host->oom = oom_new("");
    host->leftovers = leftovers_new(host);
    host->lease = host_lease_new(loop, host->node, host->leftovers, obey, host);
    host->node_alarm = alarm_new(loop, on_node_alarm, host);
    host->outlived_alarm = alarm_new(loop, host_review_outlived, host);
    host->scan_expiry = alarm_new(loop, on_scan_expiry, host);
    host->oom_alarm = alarm_new(loop, on_oom_alarm, host);
    alarm_set(host->oom_alarm, clock_now() + OOM_REFRESH_INTERVAL);
    reaper_on_stray(reaper, on_stray, host);
    return host;
}

static void obey(void *ctx, const Msg *msg)
{
    struct host *host = ctx;

    switch (msg->body_case) {
    case MSG__BODY_LINGER:
        leftovers_linger(host->leftovers, msg->linger);
        break;
    case MSG__BODY_START:
    case MSG__BODY_SIGNAL:
    case MSG__BODY_CREDIT:
    case MSG__BODY_INPUT:
        node_receive(host->node, msg, clock_now());
        host_rearm(host);
        break;
    case MSG__BODY_CLEAN:
        host_clean(host, msg->clean);
        break;
    case MSG__BODY_FILE_PIECE:
        host_store(host, msg->file_piece);
        break;
    case MSG__BODY_INSPECT:
        host_inspect(host, msg->inspect);
        break;
    case MSG__BODY_EXAMINE:
        host_examine(host, msg->examine);
        break;
    default:
        pmi_server_receive(host->pmi, msg);
        pmix_service_receive(host->pmix, msg);
    }
}

void host_receive(struct host *host, const Msg *msg)
{
    host_lease_receive(host->lease, msg);
}

void host_set_lease(struct host *host, msec_t until)
{
    host_lease_set(host->lease, until);
}

bool host_winds_down(struct host *host, msec_t head_gone_at)
{
    msec_t now = clock_now(), until = head_gone_at + (host->terminated ? LONGEST_GRACE : SIGTERM_LAG);

    if (!host->identity.in_allocation || host->worlds.count == 0 || now >= until)
        return false;
    host_set_lease(host, host->terminated ? MSEC_NEVER : 0); /* no new try follows a batch system's SIGTERM */
    node_discard_output(host->node, now);
    host_rearm(host);
    return true;
}

static void kill_everything(struct host *host)
{
    MAP_EACH (entry, &host->worlds) {
        const struct host_world *world = entry->value;

        host_cancel(host, world->id);
        for (const struct host_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
            host_signal(host, world->id, rank->id, SIGKILL, true);
            if (rank->state == HOST_RANK_RUNNING)
                reaper_forget(host->reaper, rank->pid);
        }
    }
    worker_free(host->inspector);
    for (int i = 0; i < HOST_SPAWNERS; i++)
        worker_free(host->spawners[i]);
    reaper_on_stray(host->reaper, NULL, NULL);
    leftovers_kill(host->leftovers);
}

/* Has this process killed, so that the node cleans up in its place, unless it is called again within
 * `timeout`. */
static void set_kill_timer(timer_t timer, msec_t timeout)
{
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {timeout / 1000, timeout % 1000 * 1000000L}},
                  NULL);
}

void host_free(struct host *host)
{
    timer_t timer;

    if (timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer) < 0)
        die_of_errno("make a timer");
    host->closing = true;
    set_kill_timer(timer, KILL_PATIENCE);
    kill_everything(host);
    set_kill_timer(timer, PMIX_PATIENCE);
    pmix_service_free(host->pmix);
    timer_delete(timer);
    MAP_EACH (entry, &host->worlds)
        host_release(host, entry->id);
    map_clear(&host->worlds, NULL);
    host_job_free(host->job);
    pmi_server_free(host->pmi);
    host_lease_free(host->lease);
    node_free(host->node);
    alarm_free(host->node_alarm);
    alarm_free(host->oom_alarm);
    alarm_free(host->outlived_alarm);
    alarm_free(host->scan_expiry);
    leftovers_free(host->leftovers);
    oom_free(host->oom);
    free(host->scratch);
    free(host->topology_file);
    close(host->dev_null);
    free(host);
}
