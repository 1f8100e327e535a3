#include "tree/net/dialer.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/map.h"
#include "lib/os/loop.h"
#include "lib/wire/msg.h"
#include "tree/net/address.h"
#include "tree/net/handshake.h"

enum {
    CONNECT_SECONDS = 3,
    LEAD = 300,
    /* Keepalive probes show that the host of a call on hold is still there, and end the call if it is not. */
    PROBE_SECONDS = 1,
    PROBES = 30,
};

struct call {
    struct dialer *dialer;
    uint32_t node, port;
    char *address;
    struct event *connecting;
    struct handshake *handshake;
    msec_t greeted; /* when the handshake began */
};

struct dialer {
    struct event_base *loop;
    struct tls_context *tls;
    const struct dialer_ops *ops;
    void *ctx;
    struct alarm *next_door;
    Doors *doors;
    size_t tried;
    bool urgent, knocking;
    struct map calls;
    struct map on_hold; /* overdue calls to the head. New ones in their place would fill its backlog */
    char *head_address; /* the last that led to the head, or took the knock on its door */
    bool head_refused, head_may_live; /* in this dial */
    bool head_suspect;                /* it has refused since the last connection */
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
    free(call->address);
    free(call);
}

static void stop(struct dialer *dialer)
{
    map_clear(&dialer->calls, call_free);
    alarm_set(dialer->next_door, MSEC_NEVER);
    wire_free(dialer->doors);
    dialer->doors = NULL;
}

static void leave_dial(struct call *call)
{
    struct dialer *dialer = call->dialer;

    if (map_remove(&dialer->calls, (uintptr_t)call) && !dialer->calls.count)
        alarm_set(dialer->next_door, 0);
}

static void hang_up(struct call *call)
{
    leave_dial(call);
    map_remove(&call->dialer->on_hold, (uintptr_t)call);
    call_free(call);
}

/* Any other address may lead to a stranger. */
static bool is_to_head(const struct call *call)
{
    const char *known = call->dialer->head_address;

    return call->node == NODE_HEAD && (!known || strcmp(known, call->address) == 0);
}

static void note_failure(const struct call *call, int errnum, const char *why)
{
    struct dialer *dialer = call->dialer;

    if (is_to_head(call) && !dialer->knocking) {
        dialer->head_refused |= errnum == ECONNREFUSED;
        dialer->head_suspect |= errnum == ECONNREFUSED;
        dialer->head_may_live |= errnum == ETIMEDOUT || why;
    }
    if (is_to_head(call) || !dialer->err.text[0])
        error_set(&dialer->err, "%s port %u: %s", call->address, call->port, why ? why : strerror(errnum));
}

static void fail(struct call *call, int errnum)
{
    note_failure(call, errnum, NULL);
    hang_up(call);
}

static void note_answer(const struct call *call)
{
    if (call->node != NODE_HEAD)
        return;
    free(call->dialer->head_address);
    call->dialer->head_address = xstrdup(call->address);
}

static void on_handshake(void *ctx, struct handshake *handshake, const struct channel *channel)
{
    struct call *call = ctx;
    struct dialer *dialer = call->dialer;

    if (channel) {
        note_answer(call);
        dialer->head_suspect = false;
        dialer_start(dialer, NULL, 0, false);
        dialer->ops->connected(dialer->ctx, *channel);
    } else if (handshake_is_overdue(handshake) && is_to_head(call)) {
        note_failure(call, ETIMEDOUT, NULL);
        leave_dial(call);
        map_put(&dialer->on_hold, (uintptr_t)call, call);
    } else {
        note_failure(call, 0, "the TLS handshake failed");
        hang_up(call);
    }
}

static void shake_hands(struct call *call, int fd)
{
    struct dialer *dialer = call->dialer;

    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){PROBE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){PROBES}, sizeof(int));
    event_free(call->connecting);
    call->connecting = NULL;
    call->handshake =
        handshake_new(dialer->loop, dialer->tls, fd, call->node, false, on_handshake, call, &dialer->err);
    call->greeted = clock_now();
    if (!call->handshake)
        hang_up(call);
}

static void on_connect(evutil_socket_t fd, short what, void *arg)
{
    struct call *call = arg;
    struct dialer *dialer = call->dialer;
    int errnum = ETIMEDOUT;

    if (what & EV_WRITE)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof errnum});
    if (errnum) {
        fail(call, errnum);
    } else if (dialer->knocking) {
        note_answer(call);
        stop(dialer);
        dialer->ops->knock_heard(dialer->ctx);
    } else {
        shake_hands(call, fd);
    }
}

static bool is_held(const struct dialer *dialer, const Door *door, const char *address)
{
    MAP_EACH (entry, &dialer->on_hold)
        if (door->node == NODE_HEAD && strcmp(((struct call *)entry->value)->address, address) == 0)
            return true;
    return false;
}

static void place_call(struct dialer *dialer, const Door *door, const char *address)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    char port[16];

    snprintf(port, sizeof port, "%u", door->port);
    if (is_held(dialer, door, address) || getaddrinfo(address, port, &hints, &found) != 0)
        return;
    struct call *call = xmalloc(sizeof *call);
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    *call =
        (struct call){.dialer = dialer, .node = door->node, .port = door->port, .address = xstrdup(address)};
    map_put(&dialer->calls, (uintptr_t)call, call);
    if (fd >= 0 && dialer->knocking) /* ends with a reset, which the door's kernel deals with alone */
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (fd >= 0)
        call->connecting = event_new(dialer->loop, fd, EV_WRITE, on_connect, call);
    if (fd < 0 || (connect(fd, found->ai_addr, found->ai_addrlen) < 0 && errno != EINPROGRESS))
        fail(call, errno);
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
        if (!dialer->knocking)
            dialer->ops->failed(dialer->ctx, dialer->head_refused && !dialer->head_may_live,
                                err.text[0]             ? err.text
                                : dialer->on_hold.count ? "no answer"
                                                        : "it has no address");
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
    dialer_start(dialer, NULL, 0, false);
    alarm_free(dialer->next_door);
    free(dialer->head_address);
    free(dialer);
}

void dialer_start(struct dialer *dialer, Door *const *doors, size_t count, bool urgent)
{
    stop(dialer);
    if (!count) {
        map_clear(&dialer->on_hold, call_free);
        return;
    }
    dialer->doors = wire_copy(&(Doors){WIRE(doors), .n_doors = count, .doors = (Door **)doors});
    dialer->tried = 0;
    dialer->urgent = urgent;
    dialer->knocking = dialer->head_refused = false;
    dialer->head_may_live = dialer->on_hold.count > 0;
    dialer->err = (struct error){0};
    alarm_set(dialer->next_door, 0);
}

void dialer_knock(struct dialer *dialer, Door *door)
{
    dialer_start(dialer, &door, 1, false);
    dialer->knocking = true;
    try_next_door(dialer); /* ahead of the first message, so that it is heard before any answer */
}

bool dialer_is_on_hold(const struct dialer *dialer)
{
    bool held = dialer->on_hold.count > 0;

    MAP_EACH (entry, &dialer->calls) {
        const struct call *call = entry->value;

        held = held || (call->handshake && is_to_head(call));
    }
    return held && !dialer->head_suspect;
}

static msec_t last_confirmed(const struct map *calls, msec_t least)
{
    msec_t ago = MSEC_NEVER, now = clock_now();

    MAP_EACH (entry, calls) {
        const struct call *call = entry->value;
        struct tcp_info info;

        if (!call->handshake || !is_to_head(call) ||
            getsockopt(handshake_socket(call->handshake), IPPROTO_TCP, TCP_INFO, &info,
                       &(socklen_t){sizeof info}) < 0)
            continue;
        bool only_acks = info.tcpi_state == TCP_ESTABLISHED && !info.tcpi_unacked &&
                         info.tcpi_last_data_recv > info.tcpi_last_ack_recv + least;
        if (only_acks && now - info.tcpi_last_ack_recv - call->greeted > least)
            ago = msec_min(ago, info.tcpi_last_ack_recv);
    }
    return ago;
}

msec_t dialer_hold_confirmed(const struct dialer *dialer, msec_t least)
{
    return msec_min(last_confirmed(&dialer->calls, least), last_confirmed(&dialer->on_hold, least));
}
