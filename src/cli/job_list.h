/* tutti ps --all: past and present jobs, one on a line. */
#pragma once

#include "cli/find_jobs.h"
#include "cli/options/command.h"

/* Prints the jobs that run, and those of the records and the logs, the oldest first. */
void job_list_print(const struct job_finder *finder, const struct found_jobs *running,
                    const struct command *command);
