#include "tree/net/listener.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "lib/base/map.h"
#include "lib/os/loop.h"
#include "tree/net/address.h"
#include "tree/net/handshake.h"

enum {
    MAX_GUESTS = 256,
    ACCEPT_PAUSE = 100,
};

struct door {
    struct event_base *loop;
    struct tls_context *tls;
    door_fn *entered;
    void *ctx;
    Door description;
    struct strv addresses;
    struct event *listening;
    struct alarm *pause;
    struct map guests; /* handshakes, oldest first */
};

static void let_go(struct door *door, struct handshake *guest)
{
    handshake_free(map_remove(&door->guests, (uintptr_t)guest));
}

static void on_handshake(void *ctx, struct handshake *guest, const struct channel *channel)
{
    struct door *door = ctx;

    let_go(door, guest);
    if (channel)
        door->entered(door->ctx, *channel);
}

static void on_guest(evutil_socket_t listener, short what, void *arg)
{
    struct door *door = arg;
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct error err;

    if (fd < 0) {
        if (errno == EAGAIN || errno == ECONNABORTED)
            return;
        event_del(door->listening); /* out of descriptors or memory: trying again at once would spin */
        alarm_set(door->pause, clock_now() + ACCEPT_PAUSE);
        return;
    }
    if (door->guests.count == MAX_GUESTS)
        let_go(door, door->guests.first->value);
    struct handshake *guest =
        handshake_new(door->loop, door->tls, fd, door->description.node, true, on_handshake, door, &err);
    if (guest)
        map_put(&door->guests, (uintptr_t)guest, guest);
}

static void open_up(void *ctx)
{
    struct door *door = ctx;

    event_add(door->listening, NULL);
}

union endpoint {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

/* Sets a port of 0 to the one that was given. */
static int listen_at(int family, uint32_t *port)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    union endpoint at = {
        .six = {.sin6_family = family, .sin6_port = htons(*port)}}; /* begins as IPv4's does */
    socklen_t size = family == AF_INET6 ? sizeof at.six : sizeof at.four;

    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    /* A mere knock is never accepted, and so loads no OpenSSL. */
    setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){1}, sizeof(int));
    if (family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, &at.any, size) < 0 || listen(fd, SOMAXCONN) < 0 || getsockname(fd, &at.any, &size) < 0) {
        int errnum = errno;

        close(fd);
        errno = errnum;
        return -1;
    }
    *port = ntohs(at.six.sin6_port);
    return fd;
}

static int listen_in_range(const PoolSpec *pool, uint32_t *port)
{
    int fd;

    *port = pool->first_port;
    do {
        fd = listen_at(AF_INET6, port);
        if (fd < 0 && errno == EAFNOSUPPORT)
            fd = listen_at(AF_INET, port);
    } while (fd < 0 && ++*port <= pool->last_port);
    return fd;
}

struct door *door_new(struct event_base *loop, struct tls_context *tls, uint32_t node, const PoolSpec *pool,
                      door_fn *entered, void *ctx, struct error *err)
{
    struct door *door = xmalloc(sizeof *door);

    *door =
        (struct door){.loop = loop, .tls = tls, .entered = entered, .ctx = ctx, .description = DOOR__INIT};
    door->description.node = node;
    int fd = listen_in_range(pool, &door->description.port);
    if (fd < 0) {
        error_set(err, "cannot listen on any port%s: %s", pool->first_port ? " of --port-range" : "",
                  strerror(errno));
        return door;
    }
    door->listening = event_new(loop, fd, EV_READ | EV_PERSIST, on_guest, door);
    door->pause = alarm_new(loop, open_up, door);
    open_up(door);
    address_list(&door->addresses, pool->interfaces, pool->n_interfaces);
    door->description.addresses = door->addresses.items;
    door->description.n_addresses = door->addresses.count;
    if (!door->addresses.count)
        error_set(err, "no network interface here matches --interfaces");
    return door;
}

void door_free(struct door *door)
{
    if (!door)
        return;
    MAP_EACH (guest, &door->guests)
        handshake_free(guest->value);
    map_clear(&door->guests, NULL);
    if (door->listening) {
        int fd = event_get_fd(door->listening);

        event_free(door->listening);
        close(fd);
    }
    alarm_free(door->pause);
    strv_clear(&door->addresses);
    free(door);
}

Door *door_description(struct door *door)
{
    return &door->description;
}
