/* Finds and signals all of a rank's processes, also those that a wrapper such as timeout(1) or setsid(1) has
 * put in process groups of their own. */
#pragma once

#include "supervisor/rank.h"

/* Finds out which processes and groups each rank has, unless that has been done in this turn of the loop. */
void supervisor_scan_members(struct supervisor *supervisor);
void supervisor_signal_rank(void *ctx, uint32_t world, uint32_t rank_id, int signo, bool stop);
/* Whether any process of the rank's groups is left. */
bool supervisor_rank_has_members(struct supervised_rank *rank);
/* A signal that is meant to end a rank reaches its filters (lib/os/filters.h) only if they outlast their
 * input. In a PyTorch job, SIGTERM reaches workers (python_workers.h) only if they outlast their program.
 * This sends it to those that have. Returns whether to call it again. */
bool supervisor_signal_owed(struct supervisor *supervisor);
