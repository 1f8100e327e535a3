/* Ranks' requests to spawn. Each gets one answer: when all children run, or when none does any more. */
#pragma once

#include "head/core/state.h"

void children_request(struct head *head, uint32_t node, const Request *request);
/* Starts or refuses the job's requests that wait for slots. */
void children_advance(struct job *job);
/* One of the children did not start: kills the others. */
void children_doom(struct world *world);
void children_answer(struct world *world);
void children_free_spawn(struct spawn *spawn);
