/* What a job learns from its failed tries: how long to wait before the next, and which host to do without. */
#pragma once

#include "head/core/state.h"
#include "lib/base/words.h"

struct retry {
    msec_t began;            /* the last try */
    msec_t wait_until;       /* 0: the job does not back off */
    uint32_t quick_failures; /* in a row */
    uint32_t blamed, blames; /* the node of the first cause in so many tries in a row */
};

/* Call it for a restart, before the failed try is cleared. Returns the words that complete "restarting the
 * job" if that has to wait, else none. */
struct words retry_plan(struct job *job);
/* Whether a waiting job must not be placed yet, since it backs off or its hosts are being checked. */
bool retry_holds(const struct job *job);
/* For a waiting job. */
void retry_advance(struct job *job);
/* The node that was the first cause twice running, or ID_NONE. */
uint32_t retry_suspect(const struct job *job);
