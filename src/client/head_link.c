#include "client/head_link.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/link/msg_link.h"
#include "lib/os/loop.h"
#include "tree/launch/child.h"

struct head_link {
    struct event_base *loop;
    struct msg_link *link;
    pid_t head; /* of the command's own, until it has ended or is detached; else 0 */
    head_link_receive_fn *receive;
    void (*on_ended)(void *ctx);
    void *ctx;
    Answer *answer;
    char *farewell;
    bool head_vanished;
    bool ended, interrupted;
};

static void take(struct head_link *head_link, const Msg *msg, struct blob *packed)
{
    if (msg->body_case == MSG__BODY_ANSWER) {
        wire_free(head_link->answer);
        head_link->answer = wire_copy(msg->answer);
    } else if (msg->body_case == MSG__BODY_FAREWELL && !head_link->farewell) {
        head_link->farewell = xstrdup(msg->farewell->why);
        head_link->head_vanished = msg->farewell->head_vanished;
    } else if (head_link->receive) {
        head_link->receive(head_link->ctx, msg, packed);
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
    struct head_link *head_link = ctx;
    int status;

    head_link->ended = true;
    if (head_link->head && waitpid(head_link->head, &status, 0) > 0 && status && !head_link->farewell) {
        char *how = child_describe_end(status);

        head_link->farewell = xasprintf("the tutti process at its head %s", how);
        free(how);
    }
    head_link->head = 0;
    if (head_link->on_ended)
        head_link->on_ended(head_link->ctx);
}

static struct head_link *head_link_new(struct event_base *loop, int fd, pid_t head)
{
    struct head_link *head_link = xmalloc(sizeof *head_link);

    *head_link = (struct head_link){.loop = loop, .head = head};
    head_link->link = msg_link_new(loop, fd, false, &(struct msg_link_ops){on_message, on_closed}, head_link);
    return head_link;
}

struct head_link *head_link_start(struct event_base *loop, const struct head_process_config *config)
{
    int fd;
    pid_t head = head_fork(config, &fd);

    return head_link_new(loop, fd, head);
}

struct head_link *head_link_join(struct event_base *loop, int fd)
{
    return head_link_new(loop, fd, 0);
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

struct head_link *head_link_join_pool(struct event_base *loop, const char *name, struct error *err)
{
    struct state_dir *dir = state_dir_open(err);

    if (!dir)
        return NULL;
    char *link = xasprintf("%s.pool", name);
    int fd = *name ? state_dir_connect(dir, link) : connect_newest_pool(dir);
    free(link);
    state_dir_free(dir);
    if (fd >= 0)
        return head_link_join(loop, fd);
    error_set(err, "you have no pool%s%s on this host", *name ? " named " : "", name);
    error_hint(err, "start one: tutti pool start %s -H HOSTS", *name ? name : "NAME");
    return NULL;
}

void head_link_detach(struct head_link *head_link)
{
    head_link_send(head_link, &(Leave){WIRE(leave), .pool_stays = true}.base);
    head_link->head = 0;
}

void head_link_kill(struct head_link *head_link)
{
    if (head_link->head)
        kill(head_link->head, SIGKILL);
}

void head_link_free(struct head_link *head_link)
{
    if (!head_link)
        return;
    if (head_link->head)
        head_link_send(head_link, &(Leave){WIRE(leave)}.base);
    while (head_link->head)
        event_base_loop(head_link->loop, EVLOOP_ONCE);
    msg_link_free(head_link->link);
    wire_free(head_link->answer);
    free(head_link->farewell);
    free(head_link);
}

void head_link_listen(struct head_link *head_link, head_link_receive_fn *receive, void *ctx)
{
    head_link->receive = receive;
    head_link->ctx = ctx;
}

void head_link_watch(struct head_link *head_link, void (*ended)(void *ctx))
{
    head_link->on_ended = ended;
}

void head_link_send(struct head_link *head_link, const ProtobufCMessage *body)
{
    msg_link_send(head_link->link, msg_pack(body), 0);
}

const char *head_link_ended(const struct head_link *head_link)
{
    if (!head_link->ended)
        return NULL;
    return head_link->farewell ? head_link->farewell : "";
}

bool head_link_head_vanished(const struct head_link *head_link)
{
    return head_link->head_vanished;
}

void head_link_interrupt(struct head_link *head_link)
{
    head_link->interrupted = true;
}

static void on_deadline(void *ctx)
{
    head_link_interrupt(ctx);
}

Answer *head_link_ask(struct head_link *head_link, const Ask *ask, msec_t deadline)
{
    struct timer *timer = timer_new(head_link->loop, on_deadline, head_link);

    timer_set(timer, deadline);
    head_link->interrupted = false;
    head_link_send(head_link, &ask->base);
    while (!head_link->answer && !head_link->ended && !head_link->interrupted)
        event_base_loop(head_link->loop, EVLOOP_ONCE);
    timer_free(timer);
    Answer *answer = head_link->answer;
    head_link->answer = NULL;
    return answer;
}
