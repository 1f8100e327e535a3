/* For --summary: the last lines of a job, which say where its time and memory went. */
#pragma once

#include "head/core/state.h"

/* Of the first world of the job's last try. */
void summary_tell(struct job *job);
