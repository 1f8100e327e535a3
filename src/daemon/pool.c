#include "daemon/pool.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "control/lobby.h"
#include "control/records.h"
#include "daemon/fabric.h"
#include "daemon/node_main.h"
#include "head/head.h"
#include "os/loop.h"
#include "plan/spawn.h"

#define OWNER head_client_at(ID_NONE, UINT32_MAX) /* the lobby counts from 1 */

struct pool {
    struct pool_config config;
    struct pool_ops ops;
    void *ctx;
    char id[9], secret[25], host[HOST_NAME_MAX + 1];

    struct head *head;
    struct fabric *fabric;
    struct reaper *reaper;
    struct alarm *alarm, *post;
    VEC(struct blob *) posted; /* by the owner */
    struct blob *arriving;     /* holds the output that is passing through the head; may be NULL */
    bool closing;

    struct state_dir *dir; /* NULL if it cannot be used */
    struct lobby *lobby;
    struct error no_lobby;
};

static void rearm(struct pool *pool)
{
    alarm_set(pool->alarm, pool->closing ? MSEC_NEVER : head_deadline(pool->head));
}

static void tell_owner(struct pool *pool, const char *text)
{
    Notice notice = {WIRE(notice), .text = (char *)text};
    Msg msg = msg_wrap(&notice.base);

    pool->ops.message(pool->ctx, &msg);
}

static void to_nodes(void *ctx, const struct idset *nodes, const ProtobufCMessage *body)
{
    struct pool *pool = ctx;
    struct blob *packed = msg_pack(body);

    if (!pool->closing)
        fabric_send(pool->fabric, nodes, packed);
    blob_unref(packed);
}

static void to_client(void *ctx, uint64_t client, const ProtobufCMessage *body)
{
    struct pool *pool = ctx;
    uint32_t node = head_node_of_client(client), number = (uint32_t)client;

    if (client == OWNER) {
        Msg msg = msg_wrap(body);

        pool->ops.message(pool->ctx, &msg);
        return;
    }
    struct blob *packed = msg_pack(body);
    if (node == ID_NONE)
        lobby_send(pool->lobby, number, packed->data, packed->size);
    else
        to_nodes(pool, IDSET_OF(node),
                 &(Relay){WIRE(relay), .client = number, .message = {packed->size, packed->data}}.base);
    blob_unref(packed);
}

static void add_hosts(void *ctx, HostSpec *const *hosts, size_t count)
{
    fabric_add(((struct pool *)ctx)->fabric, hosts, count);
}

static void dismiss(void *ctx, uint32_t node)
{
    fabric_dismiss(((struct pool *)ctx)->fabric, node);
}

static void record(void *ctx, const JobStatus *status)
{
    struct pool *pool = ctx;

    if (pool->lobby)
        lobby_record(pool->lobby, status);
    else if (pool->dir)
        records_keep(pool->dir, status);
}

static void stopped(void *ctx)
{
    pool_close(ctx);
}

static const struct head_ops head_ops = {.to_nodes = to_nodes,
                                         .to_client = to_client,
                                         .add_hosts = add_hosts,
                                         .dismiss = dismiss,
                                         .translate_spawn = spawn_translate,
                                         .record = record,
                                         .stopped = stopped};

static void from_client(struct pool *pool, uint64_t client, const uint8_t *data, size_t size)
{
    Msg *msg = pool->closing ? NULL : msg_unpack(data, size);

    if (msg)
        head_client_message(pool->head, client, msg, clock_now());
    wire_free(msg);
    rearm(pool);
}

static void client_gone(struct pool *pool, uint64_t client)
{
    head_client_gone(pool->head, client, clock_now());
    rearm(pool);
}

static void on_lobby_message(void *ctx, uint32_t client, const uint8_t *data, size_t size)
{
    from_client(ctx, head_client_at(ID_NONE, client), data, size);
}

static void on_lobby_gone(void *ctx, uint32_t client)
{
    client_gone(ctx, head_client_at(ID_NONE, client));
}

static void on_relay(struct pool *pool, uint32_t node, const Relay *relay)
{
    uint64_t client = head_client_at(node, relay->client);

    if (relay->message.len == 0)
        client_gone(pool, client);
    else
        from_client(pool, client, relay->message.data, relay->message.len);
}

/* Takes `msg`, which may be NULL. */
static void take_message(struct pool *pool, uint32_t node, Msg *msg)
{
    if (msg && msg->body_case == MSG__BODY_RELAY)
        on_relay(pool, node, msg->relay);
    else if (msg)
        head_node_message(pool->head, node, msg, clock_now());
    wire_free(msg);
}

static void on_node_message(void *ctx, uint32_t node, const uint8_t *data, size_t size, struct blob *owner)
{
    struct pool *pool = ctx;
    Output output;

    if (pool->closing)
        return;
    if (msg_view_output(data, size, &output)) {
        Msg view = msg_wrap(&output.base);

        pool->arriving = owner;
        head_node_message(pool->head, node, &view, clock_now());
        pool->arriving = NULL;
    } else {
        take_message(pool, node, msg_unpack(data, size));
    }
    rearm(pool);
}

static void on_news(void *ctx, uint32_t node, enum host_news news, const char *detail, const char *hint)
{
    struct pool *pool = ctx;

    if (pool->closing)
        return;
    head_host_news(pool->head, node, news, detail, hint, clock_now());
    rearm(pool);
}

static void on_story(void *ctx, const char *line)
{
    struct pool *pool = ctx;

    if (pool->config.verbose)
        tell_owner(pool, line);
}

static void on_warning(void *ctx, const char *line)
{
    tell_owner(ctx, line);
}

static void on_closed(void *ctx)
{
    struct pool *pool = ctx;

    pool->ops.closed(pool->ctx);
}

static const struct fabric_ops fabric_ops = {.message = on_node_message,
                                             .news = on_news,
                                             .story = on_story,
                                             .warning = on_warning,
                                             .closed = on_closed};

static void on_alarm(void *ctx)
{
    struct pool *pool = ctx;

    head_tick(pool->head, clock_now());
    rearm(pool);
}

static void on_post(void *ctx)
{
    struct pool *pool = ctx;

    if (*pool->no_lobby.text) {
        error_prefix(&pool->no_lobby, "tutti ps, wait and kill will not find this launch: ");
        tell_owner(pool, pool->no_lobby.text);
        pool->no_lobby = (struct error){0};
    }
    for (size_t i = 0; i < pool->posted.count; i++) {
        struct blob *packed = pool->posted.items[i];

        from_client(pool, OWNER, packed->data, packed->size);
        blob_unref(packed);
    }
    pool->posted.count = 0;
}

static bool open_lobby(struct pool *pool, struct event_base *loop, struct error *err)
{
    const char *name = pool->config.spec->name;

    pool->dir = state_dir_make(err);
    if (pool->dir)
        pool->lobby = lobby_open(loop, pool->dir, pool->id, ID_NONE,
                                 &(struct lobby_ops){on_lobby_message, on_lobby_gone}, pool, err);
    if (!pool->lobby || !*name || lobby_take_name(pool->lobby, name))
        return pool->lobby != NULL;
    error_set(err, "a pool named %s is running already", name);
    return error_hint(err, "choose another name, or stop it: tutti pool stop %s", name);
}

struct pool *pool_new(struct event_base *loop, const struct pool_config *config, const struct pool_ops *ops,
                      void *ctx, struct error *err)
{
    struct pool *pool = xmalloc(sizeof *pool);
    bool named = *config->spec->name;

    *pool = (struct pool){.config = *config, .ops = *ops, .ctx = ctx};
    snprintf(pool->id, sizeof pool->id, "%08x", arc4random());
    snprintf(pool->secret, sizeof pool->secret, "%08x%08x%08x", arc4random(), arc4random(), arc4random());
    gethostname(pool->host, sizeof pool->host);
    if (named && !open_lobby(pool, loop, err)) {
        pool_free(pool);
        return NULL;
    }
    pool->alarm = alarm_new(loop, on_alarm, pool);
    pool->post = alarm_new(loop, on_post, pool);
    pool->reaper = reaper_new(loop);
    pool->fabric = fabric_new(loop, pool->reaper, config->spec, pool->id, node_main, &fabric_ops, pool);
    pool->head = head_new(&(struct head_config){.pool = config->spec,
                                                .id = pool->id,
                                                .secret = pool->secret,
                                                .host = pool->host,
                                                .shared = config->spec->shared,
                                                .wall_offset = clock_wall() - clock_now()},
                          &head_ops, pool, clock_now());
    if (!named) /* while the nodes start */
        open_lobby(pool, loop, &pool->no_lobby);
    rearm(pool);
    return pool;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    lobby_close(pool->lobby);
    state_dir_free(pool->dir);
    head_free(pool->head);
    if (pool->fabric)
        fabric_free(pool->fabric);
    reaper_free(pool->reaper);
    alarm_free(pool->alarm);
    alarm_free(pool->post);
    VEC_EACH (packed, &pool->posted)
        blob_unref(*packed);
    VEC_CLEAR(&pool->posted);
    free(pool);
}

void pool_send(struct pool *pool, const ProtobufCMessage *body)
{
    VEC_PUSH(&pool->posted, msg_pack(body));
    alarm_set(pool->post, 0);
}

void pool_close(struct pool *pool)
{
    if (pool->closing)
        return;
    pool->closing = true;
    fabric_close(pool->fabric);
}

struct blob *pool_arriving(const struct pool *pool)
{
    return pool->arriving;
}
