/* The hosts and spares of a job that has its pool to itself. A lost host keeps its place until another takes
 * it. */
#pragma once

#include "head/core/state.h"

/* Whether the job's hosts are settled, for its start or a restart. If too few have started, it fails. */
bool job_hosts_is_ready(struct job *job);
/* Lets the job use a host that has come up since its start. */
void job_hosts_adopt(struct job *job, uint32_t node);
/* Puts a spare, if there is one, in the place of a lost host. */
void job_hosts_replace(struct job *job, uint32_t node);
/* The most ranks that a host may get in a restart, or 0 for any number. --ppn lets ranks beyond its count go
 * round the hosts again, but fewer hosts must not make that happen. No host gets more than the count, or than
 * the fullest had in the `first` world if that is more. */
uint32_t job_hosts_limit(const struct job *job, const struct world *first);
/* For a restart: starts new nodes where only the daemon has died and no spare has taken over. */
void job_hosts_revive(struct job *job);
