/* Which hosts a world gets, and which waiting job goes next. */
#pragma once

#include "head/core/state.h"
#include "lib/placement/place.h"

uint32_t queue_slots(const struct member *member);
/* The slots that one rank takes on a host that is up. */
uint32_t queue_rank_slots(const struct head *head, const JobSpec *spec, uint32_t node);
/* Starts, or refuses, the waiting jobs that it can, and lets waiting spawns try again. */
void queue_run(struct head *head);
/* Places a world of `job` on the hosts as they are. `placed->host_of` holds nodes. */
enum place_result queue_place(const struct job *job, const JobSpec *spec, bool spawned, struct placed *placed,
                              struct error *err);
/* The slots of the hosts that `job` may use. */
uint32_t queue_universe(const struct job *job);

/* In a pool, the slot of a rank that a recoverable job has lost is kept for its replacement. */
void queue_hold_slot(struct job *job, uint32_t node);
/* A rank of the job takes a slot on `node`, in exchange for one that is kept for it. */
void queue_take_slot(struct job *job, uint32_t node);
void queue_release_slots(struct job *job);
