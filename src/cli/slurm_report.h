/* The state of a Slurm job, for people and as JSON. */
#pragma once

#include "cli/slurm_query.h"
#include "lib/control/report.h"

/* The caller frees it. */
char *slurm_job_describe(const struct slurm_job *job);
/* Says the same, with `more` at its end. */
void slurm_job_say(const struct slurm_job *job, const char *more);
json_t *slurm_job_report(const struct slurm_job *job);
