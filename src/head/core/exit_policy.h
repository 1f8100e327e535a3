/* What each event means for a job: whether it fails, of which first cause, and with what status. */
#pragma once

#include "head/core/state.h"

/* The rank's new state is set. Tells the exchange. */
void exit_policy_exit(struct world *world, const Exit *exit);
void exit_policy_abort(struct world *world, const Abort *abort);
/* These ranks, if any, went with their host; `undrained` says that output did. Tells the exchange. If only
 * the job's supervisor there has died, `supervisor` says how; otherwise it is NULL. */
void exit_policy_host_lost(struct world *world, uint32_t node, const struct idset *ranks, bool undrained,
                           const char *supervisor);
void exit_policy_slow_start(struct world *world, const struct idset *nodes);
/* Looks at the world's deadlines. */
void exit_policy_advance(struct world *world);

void exit_policy_no_hosts(struct job *job, uint32_t node, const char *text);
void exit_policy_no_room(struct job *job, const struct error *err);
void exit_policy_timeout(struct job *job);
void exit_policy_interrupt(struct job *job, int signo, const char *by);
/* A failure that is no rank's. */
void exit_policy_fail(struct job *job, Cause__Kind kind, int status, const char *text);
/* Every rank has ended: settles the cause. */
void exit_policy_conclude(struct job *job);
