/* Ranks' requests to spawn. Each gets one answer: when all children run, or when none does any more. */
#pragma once

#include "head/core/state.h"

void spawn_request(struct head *head, uint32_t node, const Request *request);
/* Takes a HEAD_SPAWN_TRANSLATED. */
void spawn_translated(struct head *head, const struct head_event *event);
/* Starts or refuses the job's requests that wait for slots. */
void spawn_advance(struct job *job);
/* One of the children did not start: kills the others. */
void spawn_doom(struct world *world);
void spawn_answer(struct world *world);
void spawn_free(struct spawn *spawn);
