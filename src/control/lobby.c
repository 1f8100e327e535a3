#include "control/lobby.h"

#include <errno.h>
#include <event2/listener.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/msg_link.h"
#include "os/loop.h"

enum {
    ACCEPT_RETRY = 200,
    SPARE_FILES = 32, /* that clients leave for records and links */
};

struct visitor {
    struct lobby *lobby;
    uint32_t id;
    struct msg_link *link;
};

struct lobby {
    struct event_base *loop;
    const struct state_dir *dir;
    char *socket_name, *link_name;
    struct evconnlistener *listener;
    struct alarm *retry;
    struct map visitors;
    uint32_t last_visitor;
    struct lobby_ops ops;
    void *ctx;
};

static void visitor_free(void *value)
{
    struct visitor *visitor = value;

    msg_link_free(visitor->link);
    free(visitor);
}

static void on_message(void *ctx, struct blob *message, uint8_t flags)
{
    struct visitor *visitor = ctx;

    visitor->lobby->ops.message(visitor->lobby->ctx, visitor->id, message);
}

static void on_closed(void *ctx)
{
    struct visitor *visitor = ctx;
    struct lobby *lobby = visitor->lobby;
    uint32_t id = visitor->id;

    visitor_free(map_remove(&lobby->visitors, id));
    if (lobby->listener)
        evconnlistener_enable(lobby->listener);
    lobby->ops.gone(lobby->ctx, id);
}

/* Descriptors run short. Past the hard limit, further clients wait in the backlog until one leaves. */
static void make_room(struct lobby *lobby, int newest)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || (rlim_t)newest + SPARE_FILES < limit.rlim_cur)
        return;
    if (limit.rlim_cur < limit.rlim_max)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    else
        evconnlistener_disable(lobby->listener);
}

uint32_t lobby_adopt(struct lobby *lobby, int fd, bool shares_arena)
{
    struct visitor *visitor = xmalloc(sizeof *visitor);

    *visitor = (struct visitor){.lobby = lobby, .id = ++lobby->last_visitor};
    visitor->link =
        msg_link_new(lobby->loop, fd, shares_arena, &(struct msg_link_ops){on_message, on_closed}, visitor);
    map_put(&lobby->visitors, visitor->id, visitor);
    return visitor->id;
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address, int size,
                      void *arg)
{
    struct lobby *lobby = arg;
    struct ucred peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        peer.uid != geteuid()) {
        close(fd);
        return;
    }
    lobby_adopt(lobby, fd, false);
    make_room(lobby, fd);
}

/* Something else has used up the descriptors. */
static void on_accept_error(struct evconnlistener *listener, void *arg)
{
    struct lobby *lobby = arg;

    evconnlistener_disable(listener);
    alarm_set(lobby->retry, clock_now() + ACCEPT_RETRY);
}

static void on_retry(void *ctx)
{
    struct lobby *lobby = ctx;

    evconnlistener_enable(lobby->listener);
}

struct lobby *lobby_new(struct event_base *loop, const struct lobby_ops *ops, void *ctx)
{
    struct lobby *lobby = xmalloc(sizeof *lobby);

    *lobby = (struct lobby){.loop = loop, .ops = *ops, .ctx = ctx, .retry = alarm_new(loop, on_retry, lobby)};
    return lobby;
}

bool lobby_listen(struct lobby *lobby, const struct state_dir *dir, const char *id, uint32_t node,
                  struct error *err)
{
    lobby->dir = dir;
    lobby->socket_name = node == ID_NONE ? xasprintf("%s.sock", id) : xasprintf("%s-%u.sock", id, node);
    struct sockaddr_un address = state_dir_address(dir, lobby->socket_name);
    lobby->listener =
        evconnlistener_new_bind(lobby->loop, on_accept, lobby, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
                                SOMAXCONN, (struct sockaddr *)&address, sizeof address);
    if (!lobby->listener)
        return error_set(err, "cannot listen on %s/%s: %s", dir->path, lobby->socket_name, strerror(errno));
    evconnlistener_set_error_cb(lobby->listener, on_accept_error);
    return true;
}

void lobby_close(struct lobby *lobby)
{
    if (!lobby)
        return;
    if (lobby->link_name)
        unlinkat(lobby->dir->fd, lobby->link_name, 0);
    if (lobby->listener) {
        unlinkat(lobby->dir->fd, lobby->socket_name, 0);
        evconnlistener_free(lobby->listener);
    }
    alarm_free(lobby->retry);
    map_clear(&lobby->visitors, visitor_free);
    free(lobby->socket_name);
    free(lobby->link_name);
    free(lobby);
}

bool lobby_take_name(struct lobby *lobby, const char *pool_name)
{
    char *link_name = xasprintf("%s.pool", pool_name);

    flock(lobby->dir->fd, LOCK_EX);
    int rival = state_dir_connect(lobby->dir, link_name);
    if (rival >= 0)
        close(rival);
    else
        unlinkat(lobby->dir->fd, link_name, 0);
    if (symlinkat(lobby->socket_name, lobby->dir->fd, link_name) == 0)
        lobby->link_name = link_name;
    else
        free(link_name);
    flock(lobby->dir->fd, LOCK_UN);
    return lobby->link_name != NULL;
}

void lobby_send(struct lobby *lobby, uint32_t client, struct blob *message)
{
    struct visitor *visitor = map_get(&lobby->visitors, client);

    if (visitor)
        msg_link_send(visitor->link, message, 0);
}

void lobby_send_all(struct lobby *lobby, struct blob *message)
{
    MAP_EACH (entry, &lobby->visitors)
        lobby_send(lobby, entry->id, message);
}
