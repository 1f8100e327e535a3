#include "net/dialer.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "base/map.h"
#include "net/address.h"
#include "net/handshake.h"
#include "os/loop.h"
#include "wire/msg.h"

enum {
    CONNECT_SECONDS = 3,
    LEAD = 300,
};

struct call {
    struct dialer *dialer;
    const Door *door;
    const char *address;
    struct event *connecting;
    struct handshake *handshake;
};

struct dialer {
    struct event_base *loop;
    struct tls_context *tls;
    const struct dialer_ops *ops;
    void *ctx;
    struct alarm *next_door;
    Doors *doors;
    size_t tried;
    bool urgent;
    struct map calls;
    char *head_address; /* one that has led to the head */
    bool head_refused, head_may_live;
    struct error err;
};

static void call_free(void *arg)
{
    struct call *call = arg;

    if (call->connecting) {
        int fd = event_get_fd(call->connecting);

        event_free(call->connecting);
        close(fd);
    }
    handshake_free(call->handshake);
    free(call);
}

static void stop(struct dialer *dialer)
{
    map_clear(&dialer->calls, call_free);
    alarm_set(dialer->next_door, MSEC_NEVER);
    wire_free(dialer->doors);
    dialer->doors = NULL;
}

static void hang_up(struct call *call)
{
    struct dialer *dialer = call->dialer;

    call_free(map_remove(&dialer->calls, (uintptr_t)call));
    if (!dialer->calls.count)
        alarm_set(dialer->next_door, 0);
}

static void fail(struct call *call, int errnum, const char *why)
{
    struct dialer *dialer = call->dialer;
    bool telling = !dialer->head_address || strcmp(dialer->head_address, call->address) == 0;

    if (call->door->node == NODE_HEAD && telling) {
        dialer->head_refused = dialer->head_refused || errnum == ECONNREFUSED;
        dialer->head_may_live = dialer->head_may_live || errnum == ETIMEDOUT || why;
    }
    if (telling || !dialer->err.text[0])
        error_set(&dialer->err, "%s port %u: %s", call->address, call->door->port,
                  why ? why : strerror(errnum));
    hang_up(call);
}

static void on_handshake(void *ctx, struct handshake *handshake, const struct channel *channel)
{
    struct call *call = ctx;
    struct dialer *dialer = call->dialer;

    if (!channel) {
        fail(call, 0, "the TLS handshake failed");
        return;
    }
    if (call->door->node == NODE_HEAD) {
        free(dialer->head_address);
        dialer->head_address = xstrdup(call->address);
    }
    stop(dialer);
    dialer->ops->connected(dialer->ctx, *channel);
}

static void on_connect(evutil_socket_t fd, short what, void *arg)
{
    struct call *call = arg;
    struct dialer *dialer = call->dialer;
    int errnum = ETIMEDOUT;

    if (what & EV_WRITE)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof errnum});
    if (errnum) {
        fail(call, errnum, NULL);
        return;
    }
    event_free(call->connecting);
    call->connecting = NULL;
    call->handshake = handshake_new(dialer->loop, dialer->tls, fd, call->door->node, false, on_handshake,
                                    call, &dialer->err);
    if (!call->handshake)
        hang_up(call);
}

static void place_call(struct dialer *dialer, const Door *door, const char *address)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    char port[16];

    snprintf(port, sizeof port, "%u", door->port);
    if (getaddrinfo(address, port, &hints, &found) != 0)
        return;
    struct call *call = xmalloc(sizeof *call);
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    *call = (struct call){.dialer = dialer, .door = door, .address = address};
    map_put(&dialer->calls, (uintptr_t)call, call);
    if (fd >= 0)
        call->connecting = event_new(dialer->loop, fd, EV_WRITE, on_connect, call);
    if (fd < 0 || (connect(fd, found->ai_addr, found->ai_addrlen) < 0 && errno != EINPROGRESS))
        fail(call, errno, NULL);
    else
        event_add(call->connecting, &(struct timeval){CONNECT_SECONDS, 0});
    freeaddrinfo(found);
}

/* An address that this host has too, such as a container bridge's, leads here; unless the door is here. */
static void call_door(struct dialer *dialer, const Door *door)
{
    struct strv own = {0};
    bool elsewhere = false;

    address_list(&own, NULL, 0);
    for (size_t i = 0; i < door->n_addresses; i++)
        elsewhere = elsewhere || !address_is_among(&own, door->addresses[i]);
    for (size_t i = 0; i < door->n_addresses; i++)
        if (!elsewhere || !address_is_among(&own, door->addresses[i]))
            place_call(dialer, door, door->addresses[i]);
    strv_clear(&own);
}

static void try_next_door(void *ctx)
{
    struct dialer *dialer = ctx;

    if (dialer->tried < dialer->doors->n_doors) {
        call_door(dialer, dialer->doors->doors[dialer->tried++]);
        alarm_set(dialer->next_door, !dialer->calls.count ? 0
                                     : dialer->urgent     ? clock_now() + LEAD
                                                          : MSEC_NEVER);
    } else if (!dialer->calls.count) {
        struct error err = dialer->err;

        stop(dialer);
        dialer->ops->failed(dialer->ctx, dialer->head_refused && !dialer->head_may_live,
                            err.text[0] ? err.text : "it has no address");
    }
}

struct dialer *dialer_new(struct event_base *loop, struct tls_context *tls, const struct dialer_ops *ops,
                          void *ctx)
{
    struct dialer *dialer = xmalloc(sizeof *dialer);

    *dialer = (struct dialer){.loop = loop,
                              .tls = tls,
                              .ops = ops,
                              .ctx = ctx,
                              .next_door = alarm_new(loop, try_next_door, dialer)};
    return dialer;
}

void dialer_free(struct dialer *dialer)
{
    if (!dialer)
        return;
    stop(dialer);
    alarm_free(dialer->next_door);
    free(dialer->head_address);
    free(dialer);
}

void dialer_start(struct dialer *dialer, Door *const *doors, size_t count, bool urgent)
{
    stop(dialer);
    if (!count)
        return;
    dialer->doors = wire_copy(&(Doors){WIRE(doors), .n_doors = count, .doors = (Door **)doors});
    dialer->tried = 0;
    dialer->urgent = urgent;
    dialer->head_refused = dialer->head_may_live = false;
    dialer->err = (struct error){0};
    alarm_set(dialer->next_door, 0);
}
