/* Messages over a control socket, each after its length in four bytes. */
#pragma once

#include <event2/event.h>

#include "base/blob.h"

struct channel;

/* Called from the event loop. Only `closed` may free the channel. */
struct channel_ops {
    void (*message)(void *ctx, const uint8_t *data, size_t size);
    void (*closed)(void *ctx);
};

/* Takes `fd`, which does not block. */
struct channel *channel_new(struct event_base *loop, int fd, const struct channel_ops *ops, void *ctx);
/* Gives the peer a moment to take what is unsent. */
void channel_free(struct channel *channel);
/* Never blocks. What may be sent is bounded by credit, or by one answer to each question. */
void channel_send(struct channel *channel, const uint8_t *data, size_t size);
