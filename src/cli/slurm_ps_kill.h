/* ps and kill for Slurm jobs. Each tutti job answers to the id of the Slurm job that it runs in. So these
 * look on this host, and otherwise run themselves in the job with srun. Both functions return the exit
 * status. */
#pragma once

#include "cli/options/command.h"
#include "cli/slurm_query.h"

/* Set in the command that srun runs. */
#define IN_JOB_VARIABLE "TUTTI_IN_SLURM_JOB"

/* May replace `jobs` with newer ones. */
int slurm_ps_or_kill(struct command *command, struct slurm_jobs *jobs);
/* The part that srun runs. */
int slurm_serve_login_node(struct command *command);
