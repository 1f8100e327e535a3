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
    STAGGER_MS = 300, /* between the listeners of an urgent dial */
    /* Keepalive probes show that the host of a connection on hold is still there, or else end it. */
    KEEPALIVE_SECONDS = 1,
    KEEPALIVE_COUNT = 30,
};

struct connect_attempt {
    struct dialer *dialer;
    uint32_t node, port;
    char *address;
    struct event *connecting;
    struct handshake *handshake;
    msec_t handshake_at;
};

struct dialer {
    struct event_base *loop;
    struct tls_context *tls;
    const struct dialer_ops *ops;
    void *ctx;
    struct timer *next_listener;
    Listeners *listeners;
    size_t tried;
    bool urgent, probing;
    struct map attempts;
    /* Connections to the head whose handshake is overdue. They are kept, as new ones would fill its
     * backlog. */
    struct map on_hold;
    char *head_address;               /* the last at which a dial or a probe has reached the head */
    bool head_refused, head_may_live; /* in this dial */
    bool head_suspect;                /* it has refused since the last connection */
    struct error err;
};

static void attempt_free(void *arg)
{
    struct connect_attempt *attempt = arg;

    if (attempt->connecting) {
        int fd = event_get_fd(attempt->connecting);

        event_free(attempt->connecting);
        close(fd);
    }
    handshake_free(attempt->handshake);
    free(attempt->address);
    free(attempt);
}

static void stop(struct dialer *dialer)
{
    map_clear(&dialer->attempts, attempt_free);
    timer_set(dialer->next_listener, MSEC_NEVER);
    wire_free(dialer->listeners);
    dialer->listeners = NULL;
}

static void leave_dial(struct connect_attempt *attempt)
{
    struct dialer *dialer = attempt->dialer;

    if (map_remove(&dialer->attempts, (uintptr_t)attempt) && !dialer->attempts.count)
        timer_set(dialer->next_listener, 0);
}

static void close_attempt(struct connect_attempt *attempt)
{
    leave_dial(attempt);
    map_remove(&attempt->dialer->on_hold, (uintptr_t)attempt);
    attempt_free(attempt);
}

/* Once one of the head's addresses is known to work, only that one counts: the others may lead to other
 * hosts. */
static bool is_to_head(const struct connect_attempt *attempt)
{
    const char *known = attempt->dialer->head_address;

    return attempt->node == NODE_HEAD && (!known || strcmp(known, attempt->address) == 0);
}

static void note_failure(const struct connect_attempt *attempt, int errnum, const char *why)
{
    struct dialer *dialer = attempt->dialer;

    if (is_to_head(attempt) && !dialer->probing) {
        dialer->head_refused |= errnum == ECONNREFUSED;
        dialer->head_suspect |= errnum == ECONNREFUSED;
        dialer->head_may_live |= errnum == ETIMEDOUT || why;
    }
    if (is_to_head(attempt) || !dialer->err.text[0])
        error_set(&dialer->err, "%s port %u: %s", attempt->address, attempt->port,
                  why ? why : strerror(errnum));
}

static void fail(struct connect_attempt *attempt, int errnum)
{
    note_failure(attempt, errnum, NULL);
    close_attempt(attempt);
}

static void note_answer(const struct connect_attempt *attempt)
{
    if (attempt->node != NODE_HEAD)
        return;
    free(attempt->dialer->head_address);
    attempt->dialer->head_address = xstrdup(attempt->address);
}

static void on_handshake(void *ctx, struct handshake *handshake, const struct channel *channel)
{
    struct connect_attempt *attempt = ctx;
    struct dialer *dialer = attempt->dialer;

    if (channel) {
        note_answer(attempt);
        dialer->head_suspect = false;
        dialer_start(dialer, NULL, 0, false);
        dialer->ops->connected(dialer->ctx, *channel);
    } else if (handshake_is_overdue(handshake) && is_to_head(attempt)) {
        note_failure(attempt, ETIMEDOUT, NULL);
        leave_dial(attempt);
        map_put(&dialer->on_hold, (uintptr_t)attempt, attempt);
    } else {
        note_failure(attempt, 0, "the TLS handshake failed");
        close_attempt(attempt);
    }
}

static void start_handshake(struct connect_attempt *attempt, int fd)
{
    struct dialer *dialer = attempt->dialer;

    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_COUNT}, sizeof(int));
    event_free(attempt->connecting);
    attempt->connecting = NULL;
    attempt->handshake = handshake_new(dialer->loop, dialer->tls, fd, attempt->node, false, on_handshake,
                                       attempt, &dialer->err);
    attempt->handshake_at = clock_now();
    if (!attempt->handshake)
        close_attempt(attempt);
}

static void on_connect(evutil_socket_t fd, short what, void *arg)
{
    struct connect_attempt *attempt = arg;
    struct dialer *dialer = attempt->dialer;
    int errnum = ETIMEDOUT;

    if (what & EV_WRITE)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof errnum});
    if (errnum) {
        fail(attempt, errnum);
    } else if (dialer->probing) {
        note_answer(attempt);
        stop(dialer);
        dialer->ops->probe_heard(dialer->ctx);
    } else {
        start_handshake(attempt, fd);
    }
}

static bool is_on_hold(const struct dialer *dialer, const Listener *listener, const char *address)
{
    MAP_EACH (entry, &dialer->on_hold)
        if (listener->node == NODE_HEAD &&
            strcmp(((struct connect_attempt *)entry->value)->address, address) == 0)
            return true;
    return false;
}

static void connect_to_address(struct dialer *dialer, const Listener *listener, const char *address)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found;
    char port[16];

    snprintf(port, sizeof port, "%u", listener->port);
    if (is_on_hold(dialer, listener, address) || getaddrinfo(address, port, &hints, &found) != 0)
        return;
    struct connect_attempt *attempt = xmalloc(sizeof *attempt);
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    *attempt = (struct connect_attempt){
        .dialer = dialer, .node = listener->node, .port = listener->port, .address = xstrdup(address)};
    map_put(&dialer->attempts, (uintptr_t)attempt, attempt);
    if (fd >= 0 && dialer->probing) /* close with a reset, so that the listener never sees it */
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (fd >= 0)
        attempt->connecting = event_new(dialer->loop, fd, EV_WRITE, on_connect, attempt);
    if (fd < 0 || (connect(fd, found->ai_addr, found->ai_addrlen) < 0 && errno != EINPROGRESS))
        fail(attempt, errno);
    else
        event_add(attempt->connecting, &(struct timeval){CONNECT_SECONDS, 0});
    freeaddrinfo(found);
}

/* Skips addresses that this host has too, such as a container bridge's, since they lead back here. If it has
 * all of them, the listener is on this host. */
static void connect_to_listener(struct dialer *dialer, const Listener *listener)
{
    struct strv own = {0};
    bool elsewhere = false;

    address_list(&own, NULL, 0);
    for (size_t i = 0; i < listener->n_addresses; i++)
        elsewhere = elsewhere || !address_is_among(&own, listener->addresses[i]);
    for (size_t i = 0; i < listener->n_addresses; i++)
        if (!elsewhere || !address_is_among(&own, listener->addresses[i]))
            connect_to_address(dialer, listener, listener->addresses[i]);
    strv_clear(&own);
}

static void try_next_listener(void *ctx)
{
    struct dialer *dialer = ctx;

    if (dialer->tried < dialer->listeners->n_listeners) {
        connect_to_listener(dialer, dialer->listeners->listeners[dialer->tried++]);
        timer_set(dialer->next_listener, !dialer->attempts.count ? 0
                                         : dialer->urgent        ? clock_now() + STAGGER_MS
                                                                 : MSEC_NEVER);
    } else if (!dialer->attempts.count) {
        struct error err = dialer->err;

        stop(dialer);
        if (!dialer->probing)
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
                              .next_listener = timer_new(loop, try_next_listener, dialer)};
    return dialer;
}

void dialer_free(struct dialer *dialer)
{
    if (!dialer)
        return;
    dialer_start(dialer, NULL, 0, false);
    timer_free(dialer->next_listener);
    free(dialer->head_address);
    free(dialer);
}

void dialer_start(struct dialer *dialer, Listener *const *listeners, size_t count, bool urgent)
{
    stop(dialer);
    if (!count) {
        map_clear(&dialer->on_hold, attempt_free);
        return;
    }
    dialer->listeners =
        wire_copy(&(Listeners){WIRE(listeners), .n_listeners = count, .listeners = (Listener **)listeners});
    dialer->tried = 0;
    dialer->urgent = urgent;
    dialer->probing = dialer->head_refused = false;
    dialer->head_may_live = dialer->on_hold.count > 0;
    dialer->err = (struct error){0};
    timer_set(dialer->next_listener, 0);
}

void dialer_probe(struct dialer *dialer, Listener *listener)
{
    dialer_start(dialer, &listener, 1, false);
    dialer->probing = true;
    try_next_listener(dialer); /* now, so that its result comes before the head's first message */
}

bool dialer_is_on_hold(const struct dialer *dialer)
{
    bool held = dialer->on_hold.count > 0;

    MAP_EACH (entry, &dialer->attempts) {
        const struct connect_attempt *attempt = entry->value;

        held = held || (attempt->handshake && is_to_head(attempt));
    }
    return held && !dialer->head_suspect;
}

static msec_t last_confirmed(const struct map *attempts, msec_t least)
{
    msec_t ago = MSEC_NEVER, now = clock_now();

    MAP_EACH (entry, attempts) {
        const struct connect_attempt *attempt = entry->value;
        struct tcp_info info;

        if (!attempt->handshake || !is_to_head(attempt) ||
            getsockopt(handshake_socket(attempt->handshake), IPPROTO_TCP, TCP_INFO, &info,
                       &(socklen_t){sizeof info}) < 0)
            continue;
        bool only_acks = info.tcpi_state == TCP_ESTABLISHED && !info.tcpi_unacked &&
                         info.tcpi_last_data_recv > info.tcpi_last_ack_recv + least;
        if (only_acks && now - info.tcpi_last_ack_recv - attempt->handshake_at > least)
            ago = msec_min(ago, info.tcpi_last_ack_recv);
    }
    return ago;
}

msec_t dialer_hold_confirmed(const struct dialer *dialer, msec_t least)
{
    return msec_min(last_confirmed(&dialer->attempts, least), last_confirmed(&dialer->on_hold, least));
}
