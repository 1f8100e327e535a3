/* The hosts and spares of a job that has its pool to itself. A lost host keeps its place until another takes
 * it. */
#pragma once

#include "head/state.h"

/* Whether the job's hosts are settled, for its start or a restart. If too few have started, it fails. */
bool lineup_is_ready(struct job *job);
/* Lets the job use a host that has come up since its start. */
void lineup_adopt(struct job *job, uint32_t node);
/* Puts a spare, if there is one, in the place of a lost host. */
void lineup_replace(struct job *job, uint32_t node);
/* For a restart: starts new nodes where only the daemon has died and no spare has taken over. */
void lineup_revive(struct job *job);
