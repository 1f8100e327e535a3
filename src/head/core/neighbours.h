/* The other launches of the allocation: counts the slots that they have taken, and tells them of this one's.
 * Outside an allocation none of this does anything. */
#pragma once

#include "lib/base/msec.h"
#include "lib/wire/msg.h"

struct head;
struct placed;
struct world;

/* As claims_lock() and claims_unlock(). A lock lasts for one step of the head at most. */
struct neighbours_ops {
    const Claims *(*lock)(void *ctx);
    void (*unlock)(void *ctx, const Claim *own);
    void *ctx;
};

struct neighbours {
    bool locked;
    bool changed, told_batch;
    msec_t publish_at; /* if it has changed */
    msec_t retry_at;   /* for jobs that wait; 0: not needed */
};

/* Announces that this launch is starting. */
void neighbours_begin(struct head *head);
/* Brings what each host knows of them up to date. They can take nothing more until neighbours_settle(). */
void neighbours_count(struct head *head);
/* Call it once the world has its slots. Tells the user if it overlaps another launch. Returns whether another
 * runs, or may be about to, on one of its hosts. */
bool neighbours_world_placed(const struct world *world, const struct placed *placed);
void neighbours_rank_ended(const struct world *world);
/* Has jobs that wait tried again now and then, since nothing tells when another launch ends. */
void neighbours_advance(struct head *head);
/* Ends each step of the head. */
void neighbours_settle(struct head *head);
