/* Starts a ready world's ranks, a few at a time, so that memory does not grow with their number. */
#pragma once

#include <sys/resource.h>

#include "supervisor/rank.h"

/* Starts, or refuses, as many of the queued ranks as may be spawning at a time. May free the world. */
void supervisor_spawn_more(struct supervised_world *world);
void supervisor_cancel_world(void *ctx, uint32_t world);
/* Takes the end of a child that the spawner has not announced yet. False if it is no such child. */
bool supervisor_claim_early_exit(struct supervisor *supervisor, pid_t pid, int status,
                                 const struct rusage *usage);
