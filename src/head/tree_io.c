#include "head/tree_io.h"

#include <signal.h>

#include "lib/base/words.h"
#include "lib/os/loop.h"
#include "tree/launch/remote.h"
#include "tree/launch/slurm_suspension.h"
#include "tree/launch/starter.h"
#include "tree/relay.h"

enum {
    MANY_HOSTS = 64
};

struct head_tree_io {
    struct relay relay;
    const struct head_tree_io_ops *ops;
    void *ctx;
    int (*node_main)(struct boot *boot);
    Boot *launch;
    struct suspension *suspension; /* NULL except under Slurm */
    struct timer *silence;         /* has `suspension` checked outside the service's step */
    bool may_fork;
};

static void on_frame(void *ctx, struct link *link, const struct frame *frame)
{
    struct head_tree_io *tree_io = ctx;

    tree_io->ops->step(tree_io->ctx, &(struct head_event){HEAD_FRAME, .link = link, .frame = frame});
}

static void on_link_end(void *ctx, struct link *link, const char *why)
{
    struct head_tree_io *tree_io = ctx;

    tree_io->ops->step(tree_io->ctx, &(struct head_event){HEAD_LINK_ENDED, .link = link, .detail = why});
}

static void on_agent_end(void *ctx, const struct agent_end *end)
{
    struct head_tree_io *tree_io = ctx;

    tree_io->ops->step(tree_io->ctx, &(struct head_event){HEAD_AGENT_ENDED, .agent_end = end});
}

static void on_suspend_timeouts(void *ctx, msec_t time)
{
    struct head_tree_io *tree_io = ctx;

    tree_io->ops->step(tree_io->ctx, &(struct head_event){HEAD_SUSPEND_TIMEOUTS, .duration = time});
}

static void on_silence(void *ctx)
{
    struct head_tree_io *tree_io = ctx;

    suspension_check(tree_io->suspension);
}

static int run_node(void *ctx, Boot *boot, int fd)
{
    struct head_tree_io *tree_io = ctx;

    return tree_io->node_main(boot_forked(boot, fd));
}

/* Each host that is started from here costs three descriptors. */
static void allow_more_files(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* The command of a host that joins is its own agent. */
static void admit(struct head_tree_io *tree_io, const Boot *boot)
{
    Boot full = relay_complete(&tree_io->relay, boot);

    full.dials = true;
    struct blob *orders = wire_pack(&full);
    struct blob *message = msg_pack(&(Admit){WIRE(admit), .boot = {orders->size, orders->data}}.base);
    tree_io->ops->to_client(tree_io->ctx, boot->host->applicant, message);
    blob_unref(message);
    blob_unref(orders);
}

static void start(void *ctx, const Boot *boot)
{
    struct head_tree_io *tree_io = ctx;
    bool forks = boot->here && tree_io->may_fork;

    tree_io->may_fork = tree_io->may_fork && !forks;
    if (boot->node >= MANY_HOSTS && !forks)
        allow_more_files();
    if (boot->host->applicant)
        admit(tree_io, boot);
    else
        relay_launch(&tree_io->relay, boot, forks ? &(struct fork_entry){run_node, tree_io} : NULL);
}

static Listener *open_listener(void *ctx)
{
    struct head_tree_io *tree_io = ctx;
    Listener *listener = relay_listener(&tree_io->relay);
    struct error *trouble = &tree_io->relay.listener_trouble;

    if (trouble->text[0]) {
        error_prefix(trouble, "other hosts cannot connect to the launcher: ");
        tree_io->ops->warning(tree_io->ctx, trouble->text);
        trouble->text[0] = '\0';
    }
    return listener;
}

struct head_tree_io *head_tree_io_new(struct event_base *loop, struct reaper *reaper, const PoolSpec *pool,
                                      const char *id, int (*node_main)(struct boot *boot),
                                      const struct head_tree_io_ops *ops, void *ctx)
{
    static const struct relay_ops relay_ops = {on_frame, on_link_end, on_agent_end};
    struct head_tree_io *tree_io = xcalloc(1, sizeof *tree_io);
    enum method method = remote_method(pool);

    signal(SIGPIPE, SIG_IGN);
    tree_io->ops = ops;
    tree_io->ctx = ctx;
    tree_io->node_main = node_main;
    tree_io->launch = boot_describe_launch(pool, id);
    remote_anchor_agent(tree_io->launch->pool);
    relay_init(&tree_io->relay, loop, reaper, method, tree_io->launch, &relay_ops);
    tree_io->silence = timer_new(loop, on_silence, tree_io);
    if (method == METHOD_SLURM)
        tree_io->suspension =
            suspension_new(loop, reaper, (msec_t)pool->host_timeout_ms, on_suspend_timeouts, tree_io);
    return tree_io;
}

void head_tree_io_free(struct head_tree_io *tree_io)
{
    if (!tree_io)
        return;
    suspension_free(tree_io->suspension);
    relay_clear(&tree_io->relay);
    timer_free(tree_io->silence);
    wire_free(tree_io->launch);
    free(tree_io);
}

static bool is_here(enum method method, const HostSpec *host)
{
    if (method == METHOD_EMULATED || method == METHOD_SLURM)
        return method == METHOD_EMULATED;
    return remote_is_this_host(host);
}

void head_tree_io_locate_hosts(struct head_tree_io *tree_io, HostSpec *const *hosts, size_t count, bool *here)
{
    enum method method = tree_io->relay.context.method;
    size_t remote = 0;

    for (size_t i = 0; i < count; i++) {
        here[i] =
            !tree_io->launch->pool->through_standbys && !hosts[i]->applicant && is_here(method, hosts[i]);
        remote += !here[i] && !hosts[i]->applicant;
    }
    if (!remote)
        return;
    char *line = xasprintf("starting daemons on %zu host%s with %s", remote, plural(remote),
                           remote_agent_name(method, tree_io->launch->pool));
    tree_io->ops->debug_log(tree_io->ctx, line);
    free(line);
}

char *head_tree_io_host_event(struct head_tree_io *tree_io, uint32_t node, enum host_event host_event)
{
    if (host_event == HOST_SILENT && tree_io->suspension)
        timer_set(tree_io->silence, 0);
    return host_event == HOST_FAILED ? starter_last_words(tree_io->relay.starter, node) : NULL;
}

struct service *head_tree_io_start(struct head_tree_io *tree_io, struct service_config config)
{
    static const struct tree_ops links = {.send = relay_send,
                                          .drop = relay_drop,
                                          .listener = open_listener,
                                          .start = start,
                                          .booted = relay_booted,
                                          .cancel = relay_cancel};
    enum method method = tree_io->relay.context.method;

    config.links = &links;
    config.links_ctx = tree_io;
    config.starts = config.head.pool->join || method == METHOD_SLURM ? TREE_HEAD_STARTS_ALL
                    : method == METHOD_SSH                           ? TREE_HEAD_STARTS_TREE
                                                                     : TREE_HEAD_STARTS_WINDOW;
    tree_io->may_fork = method != METHOD_EMULATED;
    struct service *service = service_new(&config, clock_now());
    tree_io->may_fork = false;
    if (config.head.pool->join && config.head.pool->join->max_hosts >= MANY_HOSTS)
        allow_more_files();
    return service;
}
