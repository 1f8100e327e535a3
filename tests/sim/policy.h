/* The restart policy: a model of health checks, and what a job's tries and events must obey. */
#pragma once

#include "daemon.h"

/* Passes, fails or never answers. */
void policy_run_check(struct daemon *daemon, const Check *order);
void policy_world_started(const struct world *world);
void policy_take_event(struct job *job, const JobEvent *event);
