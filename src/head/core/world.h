/* A world's life, from its placement to the end of its ranks' output. */
#pragma once

#include "head/core/state.h"
#include "lib/placement/place.h"

/* Takes the slots, and adds the world to the job's live ones. Takes `spawn`, which may be NULL. */
struct world *world_new(struct job *job, const struct placed *placed, struct spawn *spawn);
void world_free(struct world *world);
void world_start(struct world *world);
/* Gives back the slots of a world that will not be started. */
void world_abandon(struct world *world);
/* Takes Started, Phase, Abort, Exit and Drained. */
void world_receive(struct head *head, uint32_t node, const Msg *msg);
void world_tell_exchange(struct world *world, uint32_t rank, bool lost);
/* Gives the ranks that were still running there. */
void world_host_lost(struct world *world, uint32_t node, struct idset *ranks);
/* Returns false once the world has ended; it is then none of the head's `worlds` any more. */
bool world_advance(struct world *world);

/* Whether the job's failure is blamed on this rank. */
bool world_is_cause(const struct world *world, uint32_t rank);
/* The job's first world, running or not, or NULL. */
struct world *world_first(const struct job *job);
/* Such as "ranks 0-3 of spawned world 2 (child)". The caller frees it. */
char *world_name_ranks(const struct world *world, const struct idset *ranks);
/* The same with their hosts: "ranks 0-3 on n[1-2]". */
char *world_locate_ranks(const struct world *world, const struct idset *ranks);
/* Such as "rank 5 on n2 (pid 4711)". The caller frees it. */
char *world_name_rank(const struct world *world, uint32_t rank);
