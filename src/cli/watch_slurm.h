/* ps, attach, logs, wait and kill for a Slurm job id, also on a login node, where none of the job's processes
 * run and none of its sockets lie. */
#pragma once

#include "cli/options/command.h"

/* False if the command is none of these, or its JOB is a tutti job's id or name, or Slurm has no say in it.
 * Otherwise runs it and sets `status`. */
bool watch_slurm_job(struct command *command, int *status);
