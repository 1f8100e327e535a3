#include "tree/net/handshake.h"

#include <unistd.h>

#include "lib/os/loop.h"

enum {
    HANDSHAKE_TIMEOUT_MS = 10000
};

struct handshake {
    struct channel channel; /* `tls` is NULL once it is given away */
    struct event *readable, *writable;
    struct timer *limit;
    handshake_fn *done;
    void *ctx;
    bool overdue, refused;
};

static void time_out(void *arg)
{
    struct handshake *handshake = arg;

    handshake->overdue = true;
    handshake->done(handshake->ctx, handshake, NULL);
}

static void step(evutil_socket_t fd, short what, void *arg)
{
    struct handshake *handshake = arg;
    struct channel channel = handshake->channel;

    switch (tls_handshake(channel.tls)) {
    case TLS_WANTS_READ:
        event_add(handshake->readable, NULL);
        break;
    case TLS_WANTS_WRITE:
        event_add(handshake->writable, NULL);
        break;
    case TLS_REFUSED:
        handshake->refused = true;
        /* fall through */
    case TLS_FAILED:
        handshake->overdue = false;
        handshake->done(handshake->ctx, handshake, NULL);
        break;
    case TLS_DONE:
        handshake->channel.tls = NULL;
        handshake->done(handshake->ctx, handshake, &channel);
        break;
    }
}

struct handshake *handshake_new(struct event_base *loop, struct tls_context *context, int fd,
                                uint32_t listener, bool accepting, handshake_fn *done, void *ctx,
                                struct error *err)
{
    struct tls *tls = tls_new(context, fd, listener, accepting, err);

    if (!tls) {
        close(fd);
        return NULL;
    }
    struct handshake *handshake = xmalloc(sizeof *handshake);
    *handshake = (struct handshake){.channel = {fd, fd, tls},
                                    .readable = event_new(loop, fd, EV_READ, step, handshake),
                                    .writable = event_new(loop, fd, EV_WRITE, step, handshake),
                                    .limit = timer_new(loop, time_out, handshake),
                                    .done = done,
                                    .ctx = ctx};
    event_add(accepting ? handshake->readable : handshake->writable, NULL);
    timer_set(handshake->limit, clock_now() + HANDSHAKE_TIMEOUT_MS);
    return handshake;
}

void handshake_free(struct handshake *handshake)
{
    if (!handshake)
        return;
    event_free(handshake->readable);
    event_free(handshake->writable);
    timer_free(handshake->limit);
    if (handshake->channel.tls)
        channel_close(handshake->channel);
    free(handshake);
}

bool handshake_is_overdue(const struct handshake *handshake)
{
    return handshake->overdue;
}

bool handshake_was_refused(const struct handshake *handshake)
{
    return handshake->refused;
}

int handshake_socket(const struct handshake *handshake)
{
    return handshake->channel.in;
}
