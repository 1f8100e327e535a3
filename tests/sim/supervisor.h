/* What befalls a job's supervisor on one host: ranks leave processes behind, or the supervisor dies. */
#pragma once

#include "daemon.h"

/* Comes before the end of a rank is reported. It may have left a process running. */
void supervisor_rank_ended(struct rank *rank);
/* Kills the supervisor, and with it the ranks, if the host runs exactly one job of a pool.
 * `arg` is the struct daemon. */
void supervisor_kill(void *arg);
/* Returns true if the message is dealt with: a Linger, or one that only a dead supervisor could take. */
bool supervisor_intercept(struct daemon *daemon, const Msg *msg);
