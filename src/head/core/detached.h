/* What the head does for a detached job: tells its recorder how it has started, and resumes it after another
 * head. */
#pragma once

#include "head/core/state.h"

/* Makes a job that has just been submitted with a Resume begin as a restart. */
void detached_resume(struct job *job, const Resume *resume);
/* What a head would need to take over from this try. It borrows from the world. */
Resume detached_describe_try(const struct world *first);
/* Sends Running once the job's ranks have started. */
void detached_advance(struct job *job);
/* Sends Interrupted, so that no other head restarts a job that the user has killed. */
void detached_killed(struct job *job, int signo);
