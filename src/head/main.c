#include "head/main.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "head/core/head.h"
#include "head/tree_io.h"
#include "lib/control/control_server.h"
#include "lib/control/records.h"
#include "lib/os/arena.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"
#include "lib/placement/spawn_spec.h"
#include "node/main.h"

struct head_process {
    struct head_process_config config;
    struct event_base *loop;
    uint32_t owner; /* the client that has started this head; 0 once it has left */
    char id[9], secret[25], host[HOST_NAME_MAX + 1];

    struct head *head;
    struct head_tree_io *tree_io;
    struct reaper *reaper;
    struct timer *timer;
    struct blob *arriving; /* holds the output that is passing through the head; may be NULL */
    bool closing;

    struct state_dir *dir; /* NULL if it cannot be used */
    struct control_server *control_server;
};

static void rearm(struct head_process *pool)
{
    timer_set(pool->timer, pool->closing ? MSEC_NEVER : head_deadline(pool->head));
}

static void to_nodes(void *ctx, const struct idset *nodes, const ProtobufCMessage *body)
{
    struct head_process *pool = ctx;
    struct blob *packed = msg_pack(body);

    if (!pool->closing)
        head_tree_io_send(pool->tree_io, nodes, packed);
    blob_unref(packed);
}

static void to_client(void *ctx, uint64_t client, const ProtobufCMessage *body)
{
    struct head_process *pool = ctx;
    uint32_t node = head_node_of_client(client), number = (uint32_t)client;
    struct blob *packed =
        pool->arriving && body->descriptor == &output__descriptor ? blob_ref(pool->arriving) : msg_pack(body);

    if (node == ID_NONE)
        control_server_send(pool->control_server, number, packed);
    else
        to_nodes(pool, IDSET_OF(node),
                 &(Relay){WIRE(relay), .client = number, .message = {packed->size, packed->data}}.base);
    blob_unref(packed);
}

static void tell_owner(struct head_process *pool, const char *text)
{
    to_client(pool, head_client_at(ID_NONE, pool->owner), &(Notice){WIRE(notice), .text = (char *)text}.base);
}

static void add_hosts(void *ctx, HostSpec *const *hosts, size_t count)
{
    head_tree_io_add(((struct head_process *)ctx)->tree_io, hosts, count);
}

static void dismiss(void *ctx, uint32_t node)
{
    head_tree_io_dismiss(((struct head_process *)ctx)->tree_io, node);
}

static void record(void *ctx, const JobStatus *status)
{
    struct head_process *pool = ctx;

    if (pool->control_server)
        control_server_record(pool->control_server, status);
    else if (pool->dir)
        records_keep(pool->dir, status);
}

static void close_pool(void *ctx)
{
    struct head_process *pool = ctx;

    if (pool->closing)
        return;
    pool->closing = true;
    head_tree_io_close(pool->tree_io);
}

static const struct head_ops head_ops = {.to_nodes = to_nodes,
                                         .to_client = to_client,
                                         .add_hosts = add_hosts,
                                         .dismiss = dismiss,
                                         .translate_spawn = spawn_translate,
                                         .record = record,
                                         .stopped = close_pool};

static void on_owner_leaves(struct head_process *pool, const Leave *leave)
{
    pool->owner = 0;
    if (!leave->pool_stays) {
        close_pool(pool);
        return;
    }
    point_at_null(STDOUT_FILENO);
    point_at_null(STDERR_FILENO);
}

static void from_client(struct head_process *pool, uint64_t client, const uint8_t *data, size_t size)
{
    Msg *msg = pool->closing ? NULL : msg_unpack(data, size);

    if (msg && msg->body_case == MSG__BODY_LEAVE && client == head_client_at(ID_NONE, pool->owner))
        on_owner_leaves(pool, msg->leave);
    else if (msg)
        head_client_message(pool->head, client, msg, clock_now());
    wire_free(msg);
    rearm(pool);
}

static void client_gone(struct head_process *pool, uint64_t client)
{
    head_client_gone(pool->head, client, clock_now());
    rearm(pool);
}

static void on_control_server_message(void *ctx, uint32_t client, struct blob *message)
{
    from_client(ctx, head_client_at(ID_NONE, client), message->data, message->size);
}

/* An owner that goes without a Leave was killed. The nodes know best what to do when they lose the head, such
 * as to leave ranks the time that a batch system grants. */
static void on_control_server_gone(void *ctx, uint32_t client)
{
    struct head_process *pool = ctx;

    if (client == pool->owner && !pool->config.detaches)
        _exit(STATUS_TUTTI);
    if (client == pool->owner)
        close_pool(pool);
    client_gone(pool, head_client_at(ID_NONE, client));
}

static void on_relay(struct head_process *pool, uint32_t node, const Relay *relay)
{
    uint64_t client = head_client_at(node, relay->client);

    if (relay->message.len == 0)
        client_gone(pool, client);
    else
        from_client(pool, client, relay->message.data, relay->message.len);
}

/* Takes `msg`, which may be NULL. */
static void take_message(struct head_process *pool, uint32_t node, Msg *msg)
{
    if (msg && msg->body_case == MSG__BODY_RELAY)
        on_relay(pool, node, msg->relay);
    else if (msg)
        head_node_message(pool->head, node, msg, clock_now());
    wire_free(msg);
}

static void on_node_message(void *ctx, uint32_t node, const uint8_t *data, size_t size, struct blob *owner)
{
    struct head_process *pool = ctx;
    Output output;

    if (pool->closing)
        return;
    if (msg_view_output(data, size, &output)) {
        Msg view = msg_wrap(&output.base);

        pool->arriving = blob_part(owner, data, size);
        head_node_message(pool->head, node, &view, clock_now());
        blob_unref(pool->arriving);
        pool->arriving = NULL;
    } else {
        take_message(pool, node, msg_unpack(data, size));
    }
    rearm(pool);
}

static void on_host_event(void *ctx, uint32_t node, enum host_event host_event, const char *detail,
                          const char *hint)
{
    struct head_process *pool = ctx;

    if (pool->closing)
        return;
    head_host_event(pool->head, node, host_event, detail, hint, clock_now());
    rearm(pool);
}

static void on_debug_log(void *ctx, const char *line)
{
    struct head_process *pool = ctx;

    if (pool->config.verbose)
        tell_owner(pool, line);
}

static void on_warning(void *ctx, const char *line)
{
    tell_owner(ctx, line);
}

static void on_closed(void *ctx)
{
    struct head_process *pool = ctx;

    event_base_loopbreak(pool->loop);
}

static const struct head_tree_io_ops head_tree_io_ops = {.message = on_node_message,
                                                         .host_event = on_host_event,
                                                         .debug_log = on_debug_log,
                                                         .warning = on_warning,
                                                         .closed = on_closed};

static void on_timer(void *ctx)
{
    struct head_process *pool = ctx;

    head_tick(pool->head, clock_now());
    rearm(pool);
}

static void on_signal(void *ctx, const struct signalfd_siginfo *info)
{
    struct head_process *pool = ctx;
    Ask stop = {WIRE(ask), .what = ASK__WHAT__STOP};
    Msg msg = msg_wrap(&stop.base);

    if (pool->closing || (info->ssi_signo == SIGHUP && signal_is_ignored(SIGHUP)))
        return;
    head_client_message(pool->head, 0, &msg, clock_now());
    rearm(pool);
}

static bool listen_for_clients(struct head_process *pool, struct error *err)
{
    const char *name = pool->config.spec->name;

    pool->dir = state_dir_make(err);
    if (!pool->dir || !control_server_listen(pool->control_server, pool->dir, pool->id, ID_NONE, err))
        return false;
    if (!*name || control_server_take_name(pool->control_server, name))
        return true;
    error_set(err, "a pool named %s is running already", name);
    return error_hint(err, "choose another name, or stop it: tutti pool stop %s", name);
}

static void serve(struct head_process *pool)
{
    const PoolSpec *spec = pool->config.spec;
    struct signals *signals =
        pool->config.detaches
            ? signals_new(pool->loop, (const int[]){SIGINT, SIGTERM, SIGHUP, 0}, on_signal, pool)
            : NULL;
    struct error err = {0};

    pool->timer = timer_new(pool->loop, on_timer, pool);
    pool->reaper = reaper_new(pool->loop);
    pool->tree_io =
        head_tree_io_new(pool->loop, pool->reaper, spec, pool->id, node_main, &head_tree_io_ops, pool);
    pool->head = head_new(&(struct head_config){.pool = spec,
                                                .id = pool->id,
                                                .secret = pool->secret,
                                                .host = pool->host,
                                                .shared = spec->shared,
                                                .wall_offset = clock_wall() - clock_now()},
                          &head_ops, pool, clock_now());
    /* A pool without a name can do without its socket, and opens it while the nodes start. */
    if (!*spec->name && !listen_for_clients(pool, &err)) {
        error_prefix(&err, "tutti ps, wait and kill will not find this launch: ");
        tell_owner(pool, err.text);
    }
    rearm(pool);
    event_base_dispatch(pool->loop);
    head_free(pool->head);
    head_tree_io_free(pool->tree_io);
    reaper_free(pool->reaper);
    timer_free(pool->timer);
    signals_free(signals);
}

static void refuse_to_start(struct head_process *pool, const struct error *err)
{
    char *text = xasprintf("%s\n%s", err->text, err->hint);

    to_client(pool, head_client_at(ID_NONE, pool->owner),
              &(Answer){WIRE(answer), .status = STATUS_USAGE, .error = text}.base);
    free(text);
}

static void head_main(const struct head_process_config *config, int owner)
{
    struct head_process pool = {.config = *config, .loop = loop_new()};
    struct error err = {0};

    snprintf(pool.id, sizeof pool.id, "%08x", arc4random());
    snprintf(pool.secret, sizeof pool.secret, "%08x%08x%08x", arc4random(), arc4random(), arc4random());
    gethostname(pool.host, sizeof pool.host);
    pool.control_server = control_server_new(
        pool.loop, &(struct control_server_ops){on_control_server_message, on_control_server_gone}, &pool);
    pool.owner = control_server_adopt(pool.control_server, owner, true);
    if (*config->spec->name && !listen_for_clients(&pool, &err))
        refuse_to_start(&pool, &err);
    else
        serve(&pool);
    control_server_close(pool.control_server);
    state_dir_free(pool.dir);
    event_base_free(pool.loop);
}

pid_t head_fork(const struct head_process_config *config, int *fd)
{
    pid_t owner = getpid();

    arena_open();
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, the kernel would discard the head's status */
    pid_t pid = fork_with_socket(STDERR_FILENO, fd);
    if (pid < 0)
        die_of_errno("start the head");
    if (pid > 0)
        return pid;
    if (config->detaches)
        setsid();
    else if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != owner)
        _exit(STATUS_TUTTI);
    if (*config->spec->name)
        point_at_null(STDIN_FILENO);
    head_main(config, *fd);
    exit(0);
}
