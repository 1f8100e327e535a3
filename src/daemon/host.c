#include <fcntl.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/words.h"
#include "daemon/host_state.h"
#include "os/oom.h"
#include "os/orphans.h"
#include "os/pipes.h"
#include "plan/gpus.h"
#include "plan/names.h"

enum {
    LEFTOVER_INTERVAL = 100,
    SIGTERM_LAG = 1000,         /* between a batch system's hosts */
    LONGEST_GRACE = 10 * 60000, /* in case its SIGKILL does not follow */
    /* At the end: a thread may be stuck on a file system, and libpmix may be deadlocked. */
    KILL_PATIENCE = 10000,
    PMIX_PATIENCE = 1500,
};

void host_send(struct host *host, const ProtobufCMessage *body)
{
    if (!host->closing)
        sink_send(host->config.head, body);
}

const char *host_topology_xml(void *ctx)
{
    struct host *host = ctx;

    if (!host->topology_xml && !topology_is_described())
        host->topology_xml = topology_export_whole();
    return host->topology_xml;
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

    host->config.broken(host->config.ctx, why);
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

/* A process whose parent lives tells nobody here when it ends, so this looks again now and then. */
static void on_leftover_alarm(void *ctx)
{
    struct host *host = ctx;
    bool outlived = host_review_outlived(host);

    if (host_review_cleaning(host) || outlived)
        alarm_set(host->leftover_alarm, clock_now() + LEFTOVER_INTERVAL);
}

static void on_stray(void *ctx, pid_t pid, int status, const struct rusage *usage)
{
    struct host *host = ctx;

    if (!host_claim(host, pid, status, usage) && (host->cleaning.count || !LIST_EMPTY(&host->outlived)))
        alarm_set(host->leftover_alarm, 0);
}

static void note_signal(struct host *host, int signo, bool at_keeper)
{
    host->terminated |= signo == SIGTERM;
    node_signalled(host->node, signo, at_keeper, clock_now());
    host_rearm(host);
}

static void on_signal(void *ctx, const struct signalfd_siginfo *info)
{
    note_signal(ctx, (int)info->ssi_signo, false);
}

static void on_bond(evutil_socket_t fd, short what, void *arg)
{
    struct host *host = arg;
    uint8_t signo;
    ssize_t size = read(fd, &signo, 1);

    if (size > 0) {
        note_signal(host, signo, true);
    } else if (size == 0) {
        event_del(host->bond);
        host->config.broken(host->config.ctx, "its daemon's keeper was killed, most likely by SIGKILL");
    }
}

static void send_for_pmix(void *ctx, const ProtobufCMessage *body)
{
    host_send(ctx, body);
}

static bool make_folders(void *ctx, uint32_t world_id, struct error *err)
{
    struct host *host = ctx;
    struct host_world *world = map_get(&host->worlds, world_id);
    struct folder *temp = keeper_temp_folder(host->config.keeper);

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

    host->config.broken(host->config.ctx, why);
    free(why);
}

static struct pmix_service *serve_pmix(struct host *host)
{
    const struct boot *boot = host->config.boot;
    struct pmix_service_config config = {
        .node = boot->node,
        .host = boot->host,
        .pool = boot->pool,
        .topology = host->topology,
        .topology_xml = host_topology_xml,
        .folder = keeper_temp_folder(host->config.keeper)->path,
        .head = {send_for_pmix, host},
        .make_folders = make_folders,
        .log = log_for_rank,
        .remove_later = remove_later,
        .broken = pmix_broken,
        .ctx = host,
    };

    return pmix_service_new(host->loop, &config);
}

static void take_identity(struct host *host)
{
    const struct boot *boot = host->config.boot;

    for (char **entry = environ; *entry; entry++)
        strv_add(&host->own_env, *entry);
    host->identity = (struct env_host){
        .name = boot->host,
        .node = boot->node,
        .own = &host->own_env,
        .forked = boot->forked,
        .in_allocation = boot->pool->in_allocation,
    };
    host->emulated = boot->pool->launcher == LAUNCHER__LAUNCHER_LOCAL;
}

static uint32_t count_gpus(const struct host *host)
{
    struct strv env = {0};
    struct gpus gpus = {0};
    struct error ignored;

    env_inherit(&host->identity, &(JobSpec){WIRE(job_spec)}, &env);
    gpus_find(&env, &gpus, &ignored);
    uint32_t count = gpus.list.count;
    gpus_clear(&gpus);
    strv_clear(&env);
    return count;
}

static void say_hello(struct host *host)
{
    const struct boot *boot = host->config.boot;
    struct host_name own = this_host_name();
    char *names[] = {boot->host, own.text};
    Hello hello = {WIRE(hello),     .n_names = host->emulated || strcmp(boot->host, own.text) == 0 ? 1 : 2,
                   .names = names,  .shape = topology_shape(host->topology),
                   .pid = getpid(), .shares_stdin = boot->forked};

    hello.gpus = boot->pool->shared ? count_gpus(host) : 0;
    hello.keeps_gpus = boot->pool->in_allocation && !boot->forked;
    host_send(host, &hello.base);
    wire_free(hello.shape);
}

static void obey(void *ctx, const Msg *msg);

struct host *host_new(struct event_base *loop, struct reaper *reaper, const struct host_config *config,
                      struct error *err)
{
    struct host *host = xmalloc(sizeof *host);

    *host = (struct host){.loop = loop, .reaper = reaper, .config = *config};
    host->topology = topology_load(err);
    if (!host->topology) {
        free(host);
        return NULL;
    }
    take_identity(host);
    say_hello(host);
    host->rank_file_limit = pipes_prepare();
    host->dev_null = open("/dev/null", O_RDWR | O_CLOEXEC);
    host->scratch = xmalloc(HOST_READ_SIZE);
    host->node = node_new(config->boot->node, config->boot->pool->in_allocation, &node_ops, host);
    host->lease = host_lease_new(loop, host->node, obey, host);
    host->pmi = host_pmi_new(host);
    host->pmix = serve_pmix(host);
    host->spawners[0] = worker_new(loop);
    host->oom = oom_new("");
    host->node_alarm = alarm_new(loop, on_node_alarm, host);
    host->leftover_alarm = alarm_new(loop, on_leftover_alarm, host);
    host->oom_alarm = alarm_new(loop, on_oom_alarm, host);
    alarm_set(host->oom_alarm, clock_now() + OOM_REFRESH_INTERVAL);
    host->signals = signals_new(loop, keeper_signals, on_signal, host);
    host->bond = event_new(loop, keeper_fd(config->keeper), EV_READ | EV_PERSIST, on_bond, host);
    event_add(host->bond, NULL);
    reaper_on_stray(reaper, on_stray, host);
    return host;
}

static void obey(void *ctx, const Msg *msg)
{
    struct host *host = ctx;

    switch (msg->body_case) {
    case MSG__BODY_WELCOME:
        host->slots = msg->welcome->slots;
        host->emulated |= msg->welcome->shares_machine;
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
    orphans_kill_all();
}

void host_free(struct host *host)
{
    if (!host)
        return;
    host->closing = true;
    keeper_arm(host->config.keeper, KILL_PATIENCE);
    kill_everything(host);
    keeper_arm(host->config.keeper, PMIX_PATIENCE);
    pmix_service_free(host->pmix);
    keeper_disarm(host->config.keeper);
    MAP_EACH (entry, &host->worlds)
        host_release(host, entry->id);
    map_clear(&host->worlds, NULL);
    map_clear(&host->cleaning, NULL);
    map_clear(&host->jobs, host_job_free);
    pmi_server_free(host->pmi);
    host_lease_free(host->lease);
    node_free(host->node);
    event_free(host->bond);
    signals_free(host->signals);
    alarm_free(host->node_alarm);
    alarm_free(host->oom_alarm);
    alarm_free(host->leftover_alarm);
    oom_free(host->oom);
    free(host->scratch);
    free(host->topology_xml);
    free(host->topology_file);
    close(host->dev_null);
    hwloc_topology_destroy(host->topology);
    free(host->identity.temp_folder);
    strv_clear(&host->own_env);
    free(host);
}
