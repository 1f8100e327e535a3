/* The other launches of the allocation: counts the slots that they have taken, and tells them of this one's.
 * Outside an allocation none of this does anything. */
#pragma once

#include "lib/base/msec.h"
#include "lib/wire/msg.h"

struct head;
struct placed;
struct world;

/* Neither waits. Their work is done in the order of the calls. */
struct neighbours_ops {
    /* Answered by HEAD_CLAIMS_LOCKED. The lock lasts for that step of the head. */
    void (*lock)(void *ctx);
    /* Replaces this launch's claim, unless `own` is NULL, and gives up the lock if it is held. */
    void (*release)(void *ctx, const Claim *own);
    void *ctx;
};

struct neighbours {
    bool asked, locked;
    bool changed, told_batch;
    msec_t publish_at; /* if it has changed */
    msec_t retry_at;   /* for jobs that wait; 0: not needed */
};

/* Announces that this launch is starting. */
void neighbours_begin(struct head *head);
/* Whether ranks may be placed in this step. If not, asks for the lock, and the step that brings it
 * reschedules. */
bool neighbours_may_place(struct head *head);
/* Brings what each host knows of them up to date. They can take nothing more until neighbours_settle(). */
void neighbours_count(struct head *head, const Claims *others);
/* Call it once the world has its slots. Tells the user if it overlaps another launch. Returns whether another
 * runs, or may be about to, on one of its hosts. */
bool neighbours_world_placed(const struct world *world, const struct placed *placed);
void neighbours_rank_ended(const struct world *world);
/* Has jobs that wait tried again now and then, since nothing tells when another launch ends. */
void neighbours_advance(struct head *head);
/* Ends each step of the head. */
void neighbours_settle(struct head *head);
