/* tutti run --detach: hands a job to a recorder, on this host or on one of the job's, and returns once its
 * ranks have started. */
#pragma once

#include "cli/options/command.h"
#include "detach/recorder.h"

/* Refuses options that do not go with --detach, or without it. */
bool detach_check(const struct command *command, struct error *err);
/* Returns the exit status. */
int run_detached(const struct command *command);
/* The same for a batch, whose recorder stays on this host. It returns once the hosts are up. */
int run_detached_batch(const struct command *command, const struct recorder_batch *batch);
