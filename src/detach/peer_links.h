/* Connections to the standbys of a job, each made when it is first needed. */
#pragma once

#include "detach/standby_link.h"

struct peer_links;

/* Called from the event loop. They may call any function here but peer_links_free(). */
struct peer_links_ops {
    void (*message)(void *ctx, uint32_t peer, const StandbyMsg *msg);
    /* The connection could not be made, or has ended. `why` is NULL in the second case. */
    void (*lost)(void *ctx, uint32_t peer, const char *why);
};

/* Borrows `peers`. */
struct peer_links *peer_links_new(struct event_base *loop, const Peers *peers,
                                  const struct peer_links_ops *ops, void *ctx);
void peer_links_free(struct peer_links *links);
/* Only to a peer that has a listener. While it is being dialled, only the last message waits. */
void peer_links_send(struct peer_links *links, uint32_t peer, const StandbyMsg *msg);
/* Hangs up if the peer has left messages unanswered for so long. After an outage TCP may take minutes to try
 * again. */
void peer_links_drop_if_silent(struct peer_links *links, uint32_t peer, msec_t timeout);
