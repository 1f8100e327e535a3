/* The environment, directory and limits that ranks get. */
#pragma once

#include "cli/options/option.h"

option_fn export_variable, export_variables, prepend_variable, append_variable, unset_variable, export_to_job,
    export_to_segment, leave_to_hosts, keep_for_job, keep_for_segment, set_job_dir;

/* Notes the launcher's directory, umask and soft limits. */
bool environment_capture(JobSpec *job, struct error *err);
/* Moves the environment into the job, once nothing else needs it. */
bool environment_resolve(struct request *request, struct error *err);
