/* What other commands need of `tutti run`. */
#pragma once

#include "cli/options/command.h"
#include "client/job_client.h"

/* Says why the command is refused, and returns its status. If it was to run a job, that job gets its report
 * and, if it has a name, its record: those of an earlier run must not pass for them. `command` may be half
 * read. */
int run_refuse(const struct command *command, const struct error *err);
/* Submits the command's job, and returns its status once it has ended. */
int run_submit(struct command *command, struct job_client *client);
