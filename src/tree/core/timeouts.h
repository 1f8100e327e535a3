/* The tree's sense of time: intervals that follow from the host time-out, and a clock that stands still
 * while its own process does, so that nobody blames a peer for a pause of their own. */
#pragma once

#include "lib/base/msec.h"

enum {
    TREE_TIMEOUTS_ACK_DELAY = 200,
    TREE_TIMEOUTS_CLOSING_BEAT = 500,
};

struct tree_timeouts {
    msec_t beat;     /* between heartbeats */
    msec_t patience; /* the silence after which a link is in doubt */
    msec_t mention;  /* the silence that the user is told of */
    msec_t timeout;  /* the silence after which a host is lost */
    msec_t lease;    /* how long a lease lasts for its node, from the request */
    msec_t fence; /* how long for the head, from the grant: the rest is the node's time to pause its ranks */
    msec_t step;  /* a longer time between two steps is a pause */
    msec_t woke;  /* when the last pause ended */
    msec_t now;   /* the steady time, on which all of the tree's deadlines lie */
    msec_t outside; /* the caller's time at the last step */
};

struct tree_timeouts tree_timeouts_new(msec_t host_timeout, msec_t now);
/* Must be called about once a beat: a longer step counts as a pause. */
void tree_timeouts_step(struct tree_timeouts *timeouts, msec_t now);
/* A steady deadline in the caller's time. */
msec_t tree_timeouts_outside(const struct tree_timeouts *timeouts, msec_t deadline);
