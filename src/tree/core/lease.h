/* A node's lease: the time until which the head is sure to start no new try in place of its ranks.
 *
 * The node asks with its own time, and the answer gives a length that counts from that time. So the lease
 * ends on the node before it does for the head, however long either frame took. All times here are the
 * caller's, since a lease must run out while its node is frozen. */
#pragma once

#include "lib/link/frame.h"
#include "tree/core/timeouts.h"

/* When zeroed, the lease has run out and none is asked for. */
struct lease {
    bool wanted;
    msec_t until, ask_at;
    /* The head was seen to be stopped, so a lease that is still valid may be prolonged until then. */
    msec_t head_stopped_until;
};

/* Fills in a request and returns true if one is due. */
bool lease_ask(struct lease *lease, const struct tree_timeouts *timeouts, uint32_t node,
               struct frame *request);
msec_t lease_deadline(const struct lease *lease);
/* These two return whether `until` has moved. */
bool lease_take(struct lease *lease, const struct tree_timeouts *timeouts, const struct frame *answer);
/* The head was seen to be stopped at `when`. That is as good as a grant, because a head that wakes counts
 * every lease as renewed. */
bool lease_head_stopped(struct lease *lease, const struct tree_timeouts *timeouts, msec_t when);
/* For a relay: fills in an answer to a request from below and returns true, if the head is stopped. */
bool lease_answer_for_head(const struct lease *lease, const struct tree_timeouts *timeouts,
                           const struct frame *request, struct frame *answer);
