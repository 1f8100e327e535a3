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
    MAX_PENDING_HANDSHAKES = 256,
    ACCEPT_RETRY_MS = 100,
};

struct listener {
    struct event_base *loop;
    struct tls_context *tls;
    listener_fn *accepted;
    void *ctx;
    Listener description;
    struct strv addresses;
    struct event *listening;
    struct timer *pause;
    struct map pending_handshakes; /* handshakes, oldest first */
};

static void let_go(struct listener *listener, struct handshake *pending_handshake)
{
    handshake_free(map_remove(&listener->pending_handshakes, (uintptr_t)pending_handshake));
}

static void on_handshake(void *ctx, struct handshake *pending_handshake, const struct channel *channel)
{
    struct listener *listener = ctx;

    let_go(listener, pending_handshake);
    if (channel)
        listener->accepted(listener->ctx, *channel);
}

static void on_pending_handshake(evutil_socket_t acceptor, short what, void *arg)
{
    struct listener *listener = arg;
    int fd = accept4(acceptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct error err;

    if (fd < 0) {
        if (errno == EAGAIN || errno == ECONNABORTED)
            return;
        event_del(listener->listening); /* out of descriptors or memory: trying again at once would spin */
        timer_set(listener->pause, clock_now() + ACCEPT_RETRY_MS);
        return;
    }
    if (listener->pending_handshakes.count == MAX_PENDING_HANDSHAKES)
        let_go(listener, listener->pending_handshakes.first->value);
    struct handshake *pending_handshake = handshake_new(
        listener->loop, listener->tls, fd, listener->description.node, true, on_handshake, listener, &err);
    if (pending_handshake)
        map_put(&listener->pending_handshakes, (uintptr_t)pending_handshake, pending_handshake);
}

static void open_up(void *ctx)
{
    struct listener *listener = ctx;

    event_add(listener->listening, NULL);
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
    union endpoint at = {.six = {.sin6_family = family,
                                 .sin6_port = htons(*port)}}; /* family and port lie where IPv4 has them */
    socklen_t size = family == AF_INET6 ? sizeof at.six : sizeof at.four;

    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    /* A probe sends no data, so it is never accepted and does not make this process load OpenSSL. */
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

struct listener *listener_new(struct event_base *loop, struct tls_context *tls, uint32_t node,
                              const PoolSpec *pool, listener_fn *accepted, void *ctx, struct error *err)
{
    struct listener *listener = xmalloc(sizeof *listener);

    *listener = (struct listener){
        .loop = loop, .tls = tls, .accepted = accepted, .ctx = ctx, .description = LISTENER__INIT};
    listener->description.node = node;
    int fd = listen_in_range(pool, &listener->description.port);
    if (fd < 0) {
        error_set(err, "cannot listen on any port%s: %s", pool->first_port ? " of --port-range" : "",
                  strerror(errno));
        return listener;
    }
    listener->listening = event_new(loop, fd, EV_READ | EV_PERSIST, on_pending_handshake, listener);
    listener->pause = timer_new(loop, open_up, listener);
    open_up(listener);
    address_list(&listener->addresses, pool->interfaces, pool->n_interfaces);
    listener->description.addresses = listener->addresses.items;
    listener->description.n_addresses = listener->addresses.count;
    if (!listener->addresses.count)
        error_set(err, "no network interface here matches --interfaces");
    return listener;
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    MAP_EACH (pending_handshake, &listener->pending_handshakes)
        handshake_free(pending_handshake->value);
    map_clear(&listener->pending_handshakes, NULL);
    if (listener->listening) {
        int fd = event_get_fd(listener->listening);

        event_free(listener->listening);
        close(fd);
    }
    timer_free(listener->pause);
    strv_clear(&listener->addresses);
    free(listener);
}

Listener *listener_description(struct listener *listener)
{
    return &listener->description;
}

bool listener_is_open(const struct listener *listener)
{
    return listener->listening != NULL;
}
