/* Notices a rank whose MPI program has lost the variables that lead to the job, so that it runs as a job of
 * one, and tells the head. Such a program never calls, so there are two other signs:
 *
 *   - A process of the rank has loaded an MPI library and lacks the variables. This shows behind any wrapper,
 *     but is looked at only now and then, and not in another user's processes.
 *   - The rank ends without having initialized, and clearing_wrappers.h has found an MPI program in its
 *     command. This shows however short the run. */
#pragma once

#include "supervisor/world.h"

/* Once the world's programs are located. */
void cleared_env_watch(struct supervised_world *world);
void cleared_env_stop(struct supervised_world *world);
/* Before the rank's end is reported. */
void cleared_env_rank_ended(const struct supervised_rank *rank);
