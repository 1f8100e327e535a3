#include "client/head_link.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/link/msg_link.h"
#include "lib/os/loop.h"
#include "tree/launch/child.h"

struct session {
    struct event_base *loop;
    struct msg_link *link;
    pid_t head; /* of the command's own, until it has ended or is detached; else 0 */
    session_receive_fn *receive;
    void *ctx;
    Answer *answer;
    char *farewell;
    bool ended, interrupted;
};

static void take(struct session *session, const Msg *msg, struct blob *packed)
{
    if (msg->body_case == MSG__BODY_ANSWER) {
        wire_free(session->answer);
        session->answer = wire_copy(msg->answer);
    } else if (msg->body_case == MSG__BODY_FAREWELL && !session->farewell) {
        session->farewell = xstrdup(msg->farewell->why);
    } else if (session->receive) {
        session->receive(session->ctx, msg, packed);
    }
}

static void on_message(void *ctx, struct blob *packed, uint8_t flags)
{
    Output output;

    if (msg_view_output(packed->data, packed->size, &output)) {
        Msg view = msg_wrap(&output.base);

        take(ctx, &view, packed);
        return;
    }
    Msg *msg = msg_unpack(packed->data, packed->size);
    if (msg)
        take(ctx, msg, packed);
    wire_free(msg);
}

static void on_closed(void *ctx)
{
    struct session *session = ctx;
    int status;

    session->ended = true;
    if (session->head && waitpid(session->head, &status, 0) > 0 && status && !session->farewell) {
        char *how = child_describe_end(status);

        session->farewell = xasprintf("its head %s", how);
        free(how);
    }
    session->head = 0;
}

static struct session *session_new(struct event_base *loop, int fd, pid_t head)
{
    struct session *session = xmalloc(sizeof *session);

    *session = (struct session){.loop = loop, .head = head};
    session->link = msg_link_new(loop, fd, false, &(struct msg_link_ops){on_message, on_closed}, session);
    return session;
}

struct session *session_start(struct event_base *loop, const struct pool_config *config)
{
    int fd;
    pid_t head = pool_fork(config, &fd);

    return session_new(loop, fd, head);
}

struct session *session_join(struct event_base *loop, int fd)
{
    return session_new(loop, fd, 0);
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

void session_detach(struct session *session)
{
    session_send(session, &(Leave){WIRE(leave), .pool_stays = true}.base);
    session->head = 0;
}

void session_free(struct session *session)
{
    if (!session)
        return;
    if (session->head)
        session_send(session, &(Leave){WIRE(leave)}.base);
    while (session->head)
        event_base_loop(session->loop, EVLOOP_ONCE);
    msg_link_free(session->link);
    wire_free(session->answer);
    free(session->farewell);
    free(session);
}

void session_listen(struct session *session, session_receive_fn *receive, void *ctx)
{
    session->receive = receive;
    session->ctx = ctx;
}

void session_send(struct session *session, const ProtobufCMessage *body)
{
    struct blob *packed = msg_pack(body);

    msg_link_send(session->link, packed, 0);
    blob_unref(packed);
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
