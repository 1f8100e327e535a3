#include "head/tree_io.h"

#include <signal.h>
#include <sys/random.h>

#include "lib/base/words.h"
#include "lib/os/loop.h"
#include "lib/placement/names.h"
#include "tree/boot.h"
#include "tree/core/tree_head.h"
#include "tree/launch/remote.h"
#include "tree/launch/slurm_suspension.h"
#include "tree/launch/starter.h"
#include "tree/net/address.h"
#include "tree/relay.h"

enum {
    MANY_HOSTS = 64
};

struct pending_event {
    uint32_t node;
    enum host_event kind;
    char *detail, *hint;
};

struct head_tree_io {
    struct relay relay;
    const struct head_tree_io_ops *ops;
    void *ctx;
    int (*node_main)(struct boot *boot);
    Boot *launch;
    struct tree_head *tree;
    struct timer *timer;
    struct suspension *suspension;
    bool may_fork;
    /* The root must not be called back, so what it tells waits here. */
    VEC(struct pending_event) host_event;
    struct strv debug_log;
    struct blob *arriving; /* holds the frame that is being received; may be NULL */
    bool closed;
};

static void settle(struct head_tree_io *tree_io)
{
    bool untold = tree_io->host_event.count || tree_io->debug_log.count || tree_io->closed;

    timer_set(tree_io->timer, untold ? 0 : tree_head_deadline(tree_io->tree));
}

static void tell(struct head_tree_io *tree_io)
{
    for (size_t i = 0; i < tree_io->debug_log.count; i++)
        tree_io->ops->debug_log(tree_io->ctx, tree_io->debug_log.items[i]);
    strv_clear(&tree_io->debug_log);
    if (tree_io->relay.listener_trouble.text[0]) {
        error_prefix(&tree_io->relay.listener_trouble, "other hosts cannot connect to the launcher: ");
        tree_io->ops->warning(tree_io->ctx, tree_io->relay.listener_trouble.text);
        tree_io->relay.listener_trouble.text[0] = '\0';
    }
    for (size_t i = 0; i < tree_io->host_event.count; i++) {
        struct pending_event host_event = tree_io->host_event.items[i];

        if (host_event.kind == HOST_SILENT && tree_io->suspension)
            suspension_check(tree_io->suspension);
        tree_io->ops->host_event(tree_io->ctx, host_event.node, host_event.kind, host_event.detail,
                                 host_event.hint);
        free(host_event.detail);
        free(host_event.hint);
    }
    VEC_CLEAR(&tree_io->host_event);
}

static void on_timer(void *ctx)
{
    struct head_tree_io *tree_io = ctx;

    tree_head_tick(tree_io->tree, clock_now());
    tell(tree_io);
    bool closed = tree_io->closed;
    tree_io->closed = false;
    settle(tree_io);
    if (closed)
        tree_io->ops->closed(tree_io->ctx);
}

static void on_frame(void *ctx, struct link *link, const struct frame *frame)
{
    struct head_tree_io *tree_io = ctx;

    tree_io->arriving = frame ? frame->owner : NULL;
    tree_head_receive(tree_io->tree, link, frame, clock_now());
    tree_io->arriving = NULL;
    settle(tree_io);
}

static void on_link_end(void *ctx, struct link *link, const char *why)
{
    struct head_tree_io *tree_io = ctx;

    tree_head_link_ended(tree_io->tree, link, why, clock_now());
    settle(tree_io);
}

static void on_agent_end(void *ctx, const struct agent_end *end)
{
    struct head_tree_io *tree_io = ctx;

    tree_head_agent_ended(tree_io->tree, end, clock_now());
    settle(tree_io);
}

static void on_suspend_timeouts(void *ctx, msec_t time)
{
    struct head_tree_io *tree_io = ctx;

    tree_head_suspend_timeouts(tree_io->tree, time, clock_now());
    settle(tree_io);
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

static void start(void *ctx, const Boot *boot)
{
    struct head_tree_io *tree_io = ctx;
    bool forks = boot->here && tree_io->may_fork;

    tree_io->may_fork = tree_io->may_fork && !forks;
    if (boot->node >= MANY_HOSTS && !forks)
        allow_more_files();
    relay_launch(&tree_io->relay, boot, forks ? &(struct fork_entry){run_node, tree_io} : NULL);
}

static void deliver(void *ctx, uint32_t node, const uint8_t *data, size_t size)
{
    struct head_tree_io *tree_io = ctx;

    tell(tree_io);
    tree_io->ops->message(tree_io->ctx, node, data, size, tree_io->arriving);
}

static void note_closed(void *ctx)
{
    struct head_tree_io *tree_io = ctx;

    tree_io->closed = true;
}

static void note_host_event(void *ctx, uint32_t node, enum host_event kind, const char *detail,
                            const char *hint)
{
    struct head_tree_io *tree_io = ctx;
    char *words = kind == HOST_FAILED ? starter_last_words(tree_io->relay.starter, node) : xstrdup("");
    char *text = xasprintf("%s%s%s", detail, words[0] ? "; last heard: " : "", words);

    VEC_PUSH(&tree_io->host_event, (struct pending_event){node, kind, text, xstrdup(hint)});
    free(words);
}

static void note_debug_log(void *ctx, const char *line)
{
    struct head_tree_io *tree_io = ctx;

    strv_add(&tree_io->debug_log, line);
}

static Boot *describe_launch(const PoolSpec *pool, const char *id)
{
    PoolSpec without_hosts = *pool;
    uint8_t key[TLS_KEY_SIZE];
    char *program = realpath("/proc/self/exe", NULL);
    struct host_name host = this_host_name();

    if (getrandom(key, sizeof key, 0) != sizeof key)
        die_of_errno("make a key");
    without_hosts.n_hosts = 0;
    Boot *launch = wire_copy(&(Boot){WIRE(boot), .version = TUTTI_VERSION, .node = NODE_HEAD,
                                     .id = (char *)id, .key = {sizeof key, key}, .head_host = host.text,
                                     .pool = &without_hosts, .program = program ? program : "tutti"});
    free(program);
    return launch;
}

static struct tree_head_config configure(enum method method, const PoolSpec *pool)
{
    return (struct tree_head_config){.starts = method == METHOD_SSH     ? TREE_HEAD_STARTS_TREE
                                               : method == METHOD_SLURM ? TREE_HEAD_STARTS_ALL
                                                                        : TREE_HEAD_STARTS_WINDOW,
                                     .fanout = pool->fanout,
                                     .start_timeout = (msec_t)pool->start_timeout_ms,
                                     .host_timeout = (msec_t)pool->host_timeout_ms};
}

struct head_tree_io *head_tree_io_new(struct event_base *loop, struct reaper *reaper, const PoolSpec *pool,
                                      const char *id, int (*node_main)(struct boot *boot),
                                      const struct head_tree_io_ops *ops, void *ctx)
{
    static const struct relay_ops relay_ops = {on_frame, on_link_end, on_agent_end};
    static const struct tree_head_ops tree_head_ops = {
        {relay_send, relay_drop, relay_listener, start, relay_booted, relay_cancel, deliver, note_closed},
        note_host_event,
        note_debug_log};
    struct head_tree_io *tree_io = xcalloc(1, sizeof *tree_io);
    enum method method = remote_method(pool);
    struct tree_head_config config = configure(method, pool);

    signal(SIGPIPE, SIG_IGN);
    tree_io->ops = ops;
    tree_io->ctx = ctx;
    tree_io->node_main = node_main;
    tree_io->launch = describe_launch(pool, id);
    remote_anchor_agent(tree_io->launch->pool);
    relay_init(&tree_io->relay, loop, reaper, method, tree_io->launch, &relay_ops);
    tree_io->tree = tree_head_new(&config, &tree_head_ops, tree_io, clock_now());
    tree_io->timer = timer_new(loop, on_timer, tree_io);
    tree_io->may_fork = method != METHOD_EMULATED;
    if (method == METHOD_SLURM)
        tree_io->suspension = suspension_new(loop, reaper, config.host_timeout, on_suspend_timeouts, tree_io);
    return tree_io;
}

void head_tree_io_free(struct head_tree_io *tree_io)
{
    if (!tree_io)
        return;
    suspension_free(tree_io->suspension);
    tree_head_free(tree_io->tree);
    relay_clear(&tree_io->relay);
    timer_free(tree_io->timer);
    wire_free(tree_io->launch);
    VEC_EACH (host_event, &tree_io->host_event) {
        free(host_event->detail);
        free(host_event->hint);
    }
    VEC_CLEAR(&tree_io->host_event);
    strv_clear(&tree_io->debug_log);
    free(tree_io);
}

static bool is_here(enum method method, const HostSpec *host)
{
    if (method == METHOD_EMULATED || method == METHOD_SLURM)
        return method == METHOD_EMULATED;
    return !host->user[0] && !host->port && address_means_this_host(host->name);
}

void head_tree_io_add(struct head_tree_io *tree_io, HostSpec *const *hosts, size_t count)
{
    enum method method = tree_io->relay.context.method;
    bool *here = xcalloc(count, sizeof *here);
    size_t remote = 0;

    for (size_t i = 0; i < count; i++) {
        here[i] = is_here(method, hosts[i]);
        remote += !here[i];
    }
    if (remote)
        strv_addf(&tree_io->debug_log, "starting daemons on %zu host%s with %s", remote, plural(remote),
                  remote_agent_name(method, tree_io->launch->pool));
    tree_head_add(tree_io->tree, hosts, here, count, clock_now());
    tree_io->may_fork = false;
    free(here);
    settle(tree_io);
}

void head_tree_io_send(struct head_tree_io *tree_io, const struct idset *nodes, struct blob *message)
{
    tree_head_send(tree_io->tree, nodes, message);
}

void head_tree_io_dismiss(struct head_tree_io *tree_io, uint32_t node)
{
    tree_head_dismiss(tree_io->tree, node, clock_now());
    settle(tree_io);
}

void head_tree_io_close(struct head_tree_io *tree_io)
{
    tree_head_close(tree_io->tree, clock_now());
    settle(tree_io);
}
