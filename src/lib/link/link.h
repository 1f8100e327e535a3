/* Frames over a pair of pipes, a socket, or TLS. For pipes and TLS, SIGPIPE must be ignored. */
#pragma once

#include <event2/event.h>

#include "lib/base/msec.h"
#include "lib/link/frame.h"
#include "lib/link/tls.h"

/* What a link is made of. `in` and `out` may be the same, and are made non-blocking. */
struct channel {
    int in, out;
    struct tls *tls; /* or NULL */
};

void channel_close(struct channel channel);

struct link;

/* Called from the event loop. */
struct link_ops {
    /* NULL when only part of a frame came. */
    void (*frame)(void *ctx, struct link *link, const struct frame *frame);
    /* Nothing more will come; free the link. */
    void (*ended)(void *ctx, struct link *link, const char *why);
};

/* Takes the channel. */
struct link *link_new(struct event_base *loop, struct channel channel, const struct link_ops *ops, void *ctx);
/* Writes what it can without waiting. May be called from the link's own callbacks. */
void link_free(struct link *link);
/* Queues a frame, to be written when the current callback is over. */
void link_send(struct link *link, const struct frame *frame);
/* The peer has this process's arena (lib/os/arena.h), so data that lies there need not be copied. */
void link_share_arena(struct link *link);
/* Writes what is queued, for as long as the peer takes some of it within `timeout_ms`. */
void link_flush(struct link *link, int timeout_ms);
/* Whether TCP's retransmissions go unanswered. A host whose process is merely stopped still answers them. */
bool link_is_unreachable(const struct link *link);
