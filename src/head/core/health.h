/* --health-check: has a try's hosts checked before it starts, and keeps those that fail out of it. */
#pragma once

#include "head/core/state.h"
#include "lib/placement/place.h"

/* Of one try, so that a host that recovers can serve in the next. */
struct health {
    struct idset awaited, passed, failed;
    struct map untold; /* what went wrong -> on which nodes */
    msec_t deadline;   /* for the answers; 0 unless a round of checks is under way */
};

/* Takes the result of placing a job's first world, and returns the one that counts. That is PLACE_LATER if
 * hosts must be checked first: the job keeps their slots, and is placed again when they have answered. */
enum place_result health_review(struct job *job, enum place_result result, const struct placed *placed);
bool health_is_pending(const struct job *job);
/* Whether the job has a check that has not run for this try. */
bool health_is_unknown(const struct job *job);
void health_receive(struct head *head, uint32_t node, const Checked *checked);
/* For a waiting job. If that is being stopped, so are its checks. */
void health_advance(struct job *job);
/* Fails a job that has no room, and returns true, if hosts have failed their check. */
bool health_refuses(struct job *job, const struct error *no_room);
void health_clear(struct health *health);
