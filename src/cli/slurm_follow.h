/* wait, logs and attach for Slurm jobs, which need only what Slurm tells. */
#pragma once

#include "cli/options/command.h"
#include "cli/slurm_query.h"

/* Returns the exit status. May replace `jobs` with newer ones. */
int slurm_follow(struct command *command, struct slurm_jobs *jobs);
