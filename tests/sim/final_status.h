/* Is the exit status true? */
#pragma once

#include "model.h"

/* Checks the status, its cause, and what is said of each rank. */
void final_status_check(const struct job *job, const JobStatus *status);
