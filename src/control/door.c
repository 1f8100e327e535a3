#include "control/door.h"

#include <errno.h>
#include <event2/listener.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/channel.h"
#include "os/loop.h"

enum {
    ACCEPT_RETRY = 200
};

struct visitor {
    struct door *door;
    uint32_t id;
    struct channel *channel;
};

struct door {
    const struct state_dir *dir;
    char *socket_name, *link_name;
    struct evconnlistener *listener;
    struct alarm *retry;
    struct map visitors;
    uint32_t last_visitor;
    struct door_ops ops;
    void *ctx;
};

static void visitor_free(void *value)
{
    struct visitor *visitor = value;

    channel_free(visitor->channel);
    free(visitor);
}

static void on_message(void *ctx, const uint8_t *data, size_t size)
{
    struct visitor *visitor = ctx;

    visitor->door->ops.message(visitor->door->ctx, visitor->id, data, size);
}

static void on_closed(void *ctx)
{
    struct visitor *visitor = ctx;
    struct door *door = visitor->door;
    uint32_t id = visitor->id;

    visitor_free(map_remove(&door->visitors, id));
    door->ops.gone(door->ctx, id);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address, int size,
                      void *arg)
{
    struct door *door = arg;
    struct ucred peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        peer.uid != geteuid()) {
        close(fd);
        return;
    }
    struct visitor *visitor = xmalloc(sizeof *visitor);
    *visitor = (struct visitor){.door = door, .id = ++door->last_visitor};
    visitor->channel = channel_new(evconnlistener_get_base(listener), fd,
                                   &(struct channel_ops){on_message, on_closed}, visitor);
    map_put(&door->visitors, visitor->id, visitor);
}

/* Descriptors have run out: clients wait in the backlog until some are free. */
static void on_accept_error(struct evconnlistener *listener, void *arg)
{
    struct door *door = arg;

    evconnlistener_disable(listener);
    alarm_set(door->retry, clock_now() + ACCEPT_RETRY);
}

static void on_retry(void *ctx)
{
    struct door *door = ctx;

    evconnlistener_enable(door->listener);
}

struct door *door_open(struct event_base *loop, const struct state_dir *dir, const char *id, uint32_t node,
                       const struct door_ops *ops, void *ctx, struct error *err)
{
    struct door *door = xmalloc(sizeof *door);

    *door = (struct door){.dir = dir, .ops = *ops, .ctx = ctx};
    door->socket_name = node == ID_NONE ? xasprintf("%s.sock", id) : xasprintf("%s-%u.sock", id, node);
    struct sockaddr_un address = state_dir_address(dir, door->socket_name);
    door->listener =
        evconnlistener_new_bind(loop, on_accept, door, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
                                SOMAXCONN, (struct sockaddr *)&address, sizeof address);
    if (!door->listener) {
        error_set(err, "cannot listen on %s/%s: %s", dir->path, door->socket_name, strerror(errno));
        free(door->socket_name);
        free(door);
        return NULL;
    }
    evconnlistener_set_error_cb(door->listener, on_accept_error);
    door->retry = alarm_new(loop, on_retry, door);
    return door;
}

void door_close(struct door *door)
{
    if (!door)
        return;
    if (door->link_name)
        unlinkat(door->dir->fd, door->link_name, 0);
    unlinkat(door->dir->fd, door->socket_name, 0);
    evconnlistener_free(door->listener);
    alarm_free(door->retry);
    map_clear(&door->visitors, visitor_free);
    free(door->socket_name);
    free(door->link_name);
    free(door);
}

bool door_take_name(struct door *door, const char *pool_name)
{
    char *link_name = xasprintf("%s.pool", pool_name);

    flock(door->dir->fd, LOCK_EX);
    int rival = state_dir_connect(door->dir, link_name);
    if (rival >= 0)
        close(rival);
    else
        unlinkat(door->dir->fd, link_name, 0);
    if (symlinkat(door->socket_name, door->dir->fd, link_name) == 0)
        door->link_name = link_name;
    else
        free(link_name);
    flock(door->dir->fd, LOCK_UN);
    return door->link_name != NULL;
}

void door_send(struct door *door, uint32_t client, const uint8_t *data, size_t size)
{
    struct visitor *visitor = map_get(&door->visitors, client);

    if (visitor)
        channel_send(visitor->channel, data, size);
}

void door_send_all(struct door *door, const uint8_t *data, size_t size)
{
    MAP_EACH (entry, &door->visitors)
        door_send(door, entry->id, data, size);
}
