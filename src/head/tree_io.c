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

struct news {
    uint32_t node;
    enum host_news kind;
    char *detail, *hint;
};

struct fabric {
    struct relay relay;
    const struct fabric_ops *ops;
    void *ctx;
    int (*node_main)(struct boot *boot);
    Boot *launch;
    struct root *root;
    struct alarm *alarm;
    struct suspension *suspension;
    bool may_fork;
    /* The root must not be called back, so what it tells waits here. */
    VEC(struct news) news;
    struct strv story;
    struct blob *arriving; /* holds the frame that is being received; may be NULL */
    bool closed;
};

static void settle(struct fabric *fabric)
{
    bool untold = fabric->news.count || fabric->story.count || fabric->closed;

    alarm_set(fabric->alarm, untold ? 0 : root_deadline(fabric->root));
}

static void tell(struct fabric *fabric)
{
    for (size_t i = 0; i < fabric->story.count; i++)
        fabric->ops->story(fabric->ctx, fabric->story.items[i]);
    strv_clear(&fabric->story);
    if (fabric->relay.door_trouble.text[0]) {
        error_prefix(&fabric->relay.door_trouble, "other hosts cannot connect to the launcher: ");
        fabric->ops->warning(fabric->ctx, fabric->relay.door_trouble.text);
        fabric->relay.door_trouble.text[0] = '\0';
    }
    for (size_t i = 0; i < fabric->news.count; i++) {
        struct news news = fabric->news.items[i];

        if (news.kind == HOST_SILENT && fabric->suspension)
            suspension_check(fabric->suspension);
        fabric->ops->news(fabric->ctx, news.node, news.kind, news.detail, news.hint);
        free(news.detail);
        free(news.hint);
    }
    VEC_CLEAR(&fabric->news);
}

static void on_alarm(void *ctx)
{
    struct fabric *fabric = ctx;

    root_tick(fabric->root, clock_now());
    tell(fabric);
    bool closed = fabric->closed;
    fabric->closed = false;
    settle(fabric);
    if (closed)
        fabric->ops->closed(fabric->ctx);
}

static void on_frame(void *ctx, struct link *link, const struct frame *frame)
{
    struct fabric *fabric = ctx;

    fabric->arriving = frame ? frame->owner : NULL;
    root_receive(fabric->root, link, frame, clock_now());
    fabric->arriving = NULL;
    settle(fabric);
}

static void on_link_end(void *ctx, struct link *link, const char *why)
{
    struct fabric *fabric = ctx;

    root_link_ended(fabric->root, link, why, clock_now());
    settle(fabric);
}

static void on_agent_end(void *ctx, const struct agent_end *end)
{
    struct fabric *fabric = ctx;

    root_agent_ended(fabric->root, end, clock_now());
    settle(fabric);
}

static void on_excuse(void *ctx, msec_t time)
{
    struct fabric *fabric = ctx;

    root_excuse(fabric->root, time, clock_now());
    settle(fabric);
}

static int run_node(void *ctx, Boot *boot, int fd)
{
    struct fabric *fabric = ctx;

    return fabric->node_main(boot_forked(boot, fd));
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
    struct fabric *fabric = ctx;
    bool forks = boot->here && fabric->may_fork;

    fabric->may_fork = fabric->may_fork && !forks;
    if (boot->node >= MANY_HOSTS && !forks)
        allow_more_files();
    relay_launch(&fabric->relay, boot, forks ? &(struct fork_entry){run_node, fabric} : NULL);
}

static void deliver(void *ctx, uint32_t node, const uint8_t *data, size_t size)
{
    struct fabric *fabric = ctx;

    tell(fabric);
    fabric->ops->message(fabric->ctx, node, data, size, fabric->arriving);
}

static void note_closed(void *ctx)
{
    struct fabric *fabric = ctx;

    fabric->closed = true;
}

static void note_news(void *ctx, uint32_t node, enum host_news kind, const char *detail, const char *hint)
{
    struct fabric *fabric = ctx;
    char *words = kind == HOST_FAILED ? starter_last_words(fabric->relay.starter, node) : xstrdup("");
    char *text = xasprintf("%s%s%s", detail, words[0] ? "; last heard: " : "", words);

    VEC_PUSH(&fabric->news, (struct news){node, kind, text, xstrdup(hint)});
    free(words);
}

static void note_story(void *ctx, const char *line)
{
    struct fabric *fabric = ctx;

    strv_add(&fabric->story, line);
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

static struct root_config configure(enum method method, const PoolSpec *pool)
{
    return (struct root_config){.starts = method == METHOD_SSH     ? ROOT_STARTS_TREE
                                          : method == METHOD_SLURM ? ROOT_STARTS_ALL
                                                                   : ROOT_STARTS_WINDOW,
                                .fanout = pool->fanout,
                                .start_timeout = (msec_t)pool->start_timeout_ms,
                                .host_timeout = (msec_t)pool->host_timeout_ms};
}

struct fabric *fabric_new(struct event_base *loop, struct reaper *reaper, const PoolSpec *pool,
                          const char *id, int (*node_main)(struct boot *boot), const struct fabric_ops *ops,
                          void *ctx)
{
    static const struct relay_ops relay_ops = {on_frame, on_link_end, on_agent_end};
    static const struct root_ops root_ops = {
        {relay_send, relay_drop, relay_door, start, relay_booted, relay_cancel, deliver, note_closed},
        note_news,
        note_story};
    struct fabric *fabric = xcalloc(1, sizeof *fabric);
    enum method method = remote_method(pool);
    struct root_config config = configure(method, pool);

    signal(SIGPIPE, SIG_IGN);
    fabric->ops = ops;
    fabric->ctx = ctx;
    fabric->node_main = node_main;
    fabric->launch = describe_launch(pool, id);
    remote_anchor_agent(fabric->launch->pool);
    relay_init(&fabric->relay, loop, reaper, method, fabric->launch, &relay_ops);
    fabric->root = root_new(&config, &root_ops, fabric, clock_now());
    fabric->alarm = alarm_new(loop, on_alarm, fabric);
    fabric->may_fork = method != METHOD_EMULATED;
    if (method == METHOD_SLURM)
        fabric->suspension = suspension_new(loop, reaper, config.host_timeout, on_excuse, fabric);
    return fabric;
}

void fabric_free(struct fabric *fabric)
{
    if (!fabric)
        return;
    suspension_free(fabric->suspension);
    root_free(fabric->root);
    relay_clear(&fabric->relay);
    alarm_free(fabric->alarm);
    wire_free(fabric->launch);
    VEC_EACH (news, &fabric->news) {
        free(news->detail);
        free(news->hint);
    }
    VEC_CLEAR(&fabric->news);
    strv_clear(&fabric->story);
    free(fabric);
}

static bool is_here(enum method method, const HostSpec *host)
{
    if (method == METHOD_EMULATED || method == METHOD_SLURM)
        return method == METHOD_EMULATED;
    return !host->user[0] && !host->port && address_means_this_host(host->name);
}

void fabric_add(struct fabric *fabric, HostSpec *const *hosts, size_t count)
{
    enum method method = fabric->relay.site.method;
    bool *here = xcalloc(count, sizeof *here);
    size_t remote = 0;

    for (size_t i = 0; i < count; i++) {
        here[i] = is_here(method, hosts[i]);
        remote += !here[i];
    }
    if (remote)
        strv_addf(&fabric->story, "starting daemons on %zu host%s with %s", remote, plural(remote),
                  remote_agent_name(method, fabric->launch->pool));
    root_add(fabric->root, hosts, here, count, clock_now());
    fabric->may_fork = false;
    free(here);
    settle(fabric);
}

void fabric_send(struct fabric *fabric, const struct idset *nodes, struct blob *message)
{
    root_send(fabric->root, nodes, message);
}

void fabric_dismiss(struct fabric *fabric, uint32_t node)
{
    root_dismiss(fabric->root, node, clock_now());
    settle(fabric);
}

void fabric_close(struct fabric *fabric)
{
    root_close(fabric->root, clock_now());
    settle(fabric);
}
