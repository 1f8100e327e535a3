/* Which hosts a world gets, and which waiting job goes next. */
#pragma once

#include "head/core/state.h"
#include "lib/placement/place.h"

uint32_t scheduler_slots(const struct pool_host *pool_host);
/* The slots that one rank takes on a host that is up. */
uint32_t scheduler_rank_slots(const struct job *job, const Placement *placement, uint32_t node);
/* Starts, or refuses, the waiting jobs that it can, and lets waiting spawns try again. */
void scheduler_run(struct head *head);
/* Places a world of `job` on the hosts as they are. `placed->host_of` holds nodes. */
enum place_result scheduler_place(const struct job *job, const JobSpec *spec, bool spawned,
                                  struct placed *placed, struct error *err);
/* The slots of the hosts that `job` may use. */
uint32_t scheduler_universe(const struct job *job);

/* In a pool, the slot of a rank that a recoverable job has lost is kept for its replacement. */
void scheduler_hold_slot(struct job *job, uint32_t node);
/* A rank of the job takes a slot on `node`, in exchange for one that is kept for it. */
void scheduler_take_slot(struct job *job, uint32_t node);
void scheduler_release_slots(struct job *job);
