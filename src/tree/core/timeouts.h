/* The intervals that follow from --host-timeout, and the clock on which the tree measures them. That clock
 * leaves out the time in which this process was stopped or swapped out, so that it does not take its own
 * pause for a peer's silence. */
#pragma once

#include "lib/base/msec.h"

enum {
    TREE_ACK_DELAY_MS = 200,
    TREE_CLOSING_HEARTBEAT_MS = 500,
};

struct tree_timeouts {
    msec_t heartbeat;    /* between heartbeats */
    msec_t suspect;      /* the silence after which a link may be broken */
    msec_t warn;         /* the silence after which the user is told */
    msec_t timeout;      /* the silence after which a host is lost */
    msec_t lease;        /* how long a lease lasts for its node, from the request */
    msec_t fence;        /* how long for the head, from the grant; longer, to leave time to pause the ranks */
    msec_t longest_step; /* a longer time between two steps means that this process was paused */

    msec_t now;        /* the tree's clock, on which all its deadlines lie */
    msec_t woke;       /* when the last pause ended, on the tree's clock */
    msec_t caller_now; /* the caller's clock at the last step */
};

struct tree_timeouts tree_timeouts_new(msec_t host_timeout, msec_t now);
/* Advances the tree's clock. Must be called about once a heartbeat: a longer gap counts as a pause. */
void tree_timeouts_step(struct tree_timeouts *timeouts, msec_t now);
/* Converts a deadline from the tree's clock to the caller's. */
msec_t tree_timeouts_outside(const struct tree_timeouts *timeouts, msec_t deadline);
