/* Whole messages of any size between two processes, over a link. */
#pragma once

#include <event2/event.h>

#include "lib/link/link.h"

struct msg_link;

/* Called from the event loop. Either may free the link. */
struct msg_link_ops {
    /* `flags` are those that the message was sent with. */
    void (*message)(void *ctx, struct blob *message, uint8_t flags);
    void (*closed)(void *ctx);
};

/* Takes `fd`. With `shares_arena`, one of the two processes is a fork of the other; see lib/os/arena.h. */
struct msg_link *msg_link_new(struct event_base *loop, int fd, bool shares_arena,
                              const struct msg_link_ops *ops, void *ctx);
/* The same on any channel, which it takes. */
struct msg_link *msg_link_over(struct event_base *loop, struct channel channel,
                               const struct msg_link_ops *ops, void *ctx);
/* Gives the peer a moment to take what is unsent. */
void msg_link_free(struct msg_link *link);
/* Never blocks: the queue is bounded because senders wait for credit or for answers. Takes `message`.
 * `flags` are any of FRAME_CONTROL and FRAME_BULK. */
void msg_link_send(struct msg_link *link, struct blob *message, uint8_t flags);
