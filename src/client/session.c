#include "client/session.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "control/channel.h"
#include "os/loop.h"

struct session {
    struct event_base *loop;
    struct pool *pool;
    struct channel *channel;
    void (*receive)(void *ctx, const Msg *msg);
    void *ctx;
    Answer *answer;
    char *farewell;
    bool ended, interrupted;
};

static void on_message(void *ctx, const Msg *msg)
{
    struct session *session = ctx;

    if (msg->body_case == MSG__BODY_ANSWER) {
        wire_free(session->answer);
        session->answer = wire_copy(msg->answer);
    } else if (msg->body_case == MSG__BODY_FAREWELL && !session->farewell) {
        session->farewell = xstrdup(msg->farewell->why);
    } else if (session->receive) {
        session->receive(session->ctx, msg);
    }
}

static void on_bytes(void *ctx, const uint8_t *data, size_t size)
{
    Msg *msg = msg_unpack(data, size);

    if (msg)
        on_message(ctx, msg);
    wire_free(msg);
}

static void on_closed(void *ctx)
{
    ((struct session *)ctx)->ended = true;
}

struct session *session_own(struct event_base *loop, const struct pool_config *config, struct error *err)
{
    struct session *session = xmalloc(sizeof *session);

    *session = (struct session){.loop = loop};
    session->pool = pool_new(loop, config, &(struct pool_ops){on_message, on_closed}, session, err);
    if (session->pool)
        return session;
    free(session);
    return NULL;
}

struct session *session_join(struct event_base *loop, int fd)
{
    struct session *session = xmalloc(sizeof *session);

    *session = (struct session){.loop = loop};
    session->channel = channel_new(loop, fd, &(struct channel_ops){on_bytes, on_closed}, session);
    return session;
}

static int64_t made_at(const struct state_dir *dir, const char *name)
{
    struct stat about;

    if (fstatat(dir->fd, name, &about, 0) < 0)
        return -1;
    return about.st_mtim.tv_sec * 1000000000LL + about.st_mtim.tv_nsec;
}

static int connect_newest_pool(const struct state_dir *dir)
{
    struct strv links = {0};
    int fd = -1;

    state_dir_list(dir, ".pool", &links);
    while (fd < 0 && links.count) {
        size_t newest = 0;

        for (size_t i = 1; i < links.count; i++)
            if (made_at(dir, links.items[i]) > made_at(dir, links.items[newest]))
                newest = i;
        fd = state_dir_connect(dir, links.items[newest]);
        strv_remove(&links, newest);
    }
    strv_clear(&links);
    return fd;
}

struct session *session_join_pool(struct event_base *loop, const char *name, struct error *err)
{
    struct state_dir *dir = state_dir_open(err);

    if (!dir)
        return NULL;
    char *link = xasprintf("%s.pool", name);
    int fd = *name ? state_dir_connect(dir, link) : connect_newest_pool(dir);
    free(link);
    state_dir_free(dir);
    if (fd >= 0)
        return session_join(loop, fd);
    error_set(err, "you have no pool%s%s on this host", *name ? " named " : "", name);
    error_hint(err, "start one: tutti pool start %s -H HOSTS", *name ? name : "NAME");
    return NULL;
}

void session_free(struct session *session)
{
    if (!session)
        return;
    if (session->pool) {
        pool_close(session->pool);
        while (!session->ended)
            event_base_loop(session->loop, EVLOOP_ONCE);
    }
    pool_free(session->pool);
    channel_free(session->channel);
    wire_free(session->answer);
    free(session->farewell);
    free(session);
}

void session_listen(struct session *session, void (*receive)(void *ctx, const Msg *msg), void *ctx)
{
    session->receive = receive;
    session->ctx = ctx;
}

void session_send(struct session *session, const ProtobufCMessage *body)
{
    if (session->pool) {
        pool_send(session->pool, body);
    } else if (!session->ended) {
        struct blob *packed = msg_pack(body);

        channel_send(session->channel, packed->data, packed->size);
        blob_unref(packed);
    }
}

const char *session_ended(const struct session *session)
{
    if (!session->ended)
        return NULL;
    return session->farewell ? session->farewell : "";
}

void session_interrupt(struct session *session)
{
    session->interrupted = true;
}

static void on_deadline(void *ctx)
{
    session_interrupt(ctx);
}

Answer *session_ask(struct session *session, const Ask *ask, msec_t deadline)
{
    struct alarm *alarm = alarm_new(session->loop, on_deadline, session);

    alarm_set(alarm, deadline);
    session->interrupted = false;
    session_send(session, &ask->base);
    while (!session->answer && !session->ended && !session->interrupted)
        event_base_loop(session->loop, EVLOOP_ONCE);
    alarm_free(alarm);
    Answer *answer = session->answer;
    session->answer = NULL;
    return answer;
}

struct blob *session_arriving(const struct session *session)
{
    return session && session->pool ? pool_arriving(session->pool) : NULL;
}
