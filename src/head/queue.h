/* Which hosts a world gets, and which waiting job goes next. */
#pragma once

#include "head/state.h"
#include "plan/place.h"

uint32_t queue_slots(const struct member *member);
/* Starts, or refuses, the waiting jobs that it can, and lets waiting spawns try again. */
void queue_run(struct head *head);
/* Places a world of `job` on the hosts as they are. `placed->host_of` holds nodes. */
enum place_result queue_place(const struct job *job, const JobSpec *spec, bool spawned, struct placed *placed,
                              struct error *err);
/* The slots of the hosts that `job` may use. */
uint32_t queue_universe(const struct job *job);
/* Lets the job of a pool for one job use a host that has come up since its start. */
void queue_adopt_host(struct job *job, uint32_t node);
/* Takes a lost host out of the job's, and puts a spare in its place if there is one. */
void queue_replace_host(struct job *job, uint32_t node);
