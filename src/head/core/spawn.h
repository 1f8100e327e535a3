/* Ranks' requests to spawn. Each gets one answer: when all children run, or when none does any more. */
#pragma once

#include "head/core/state.h"

/* A rank's request for more ranks. */
struct spawn {
    uint32_t id;
    uint32_t node; /* where the answer goes */
    Request *request;
    JobSpec *spec;          /* NULL until the request is translated, and again once a world has taken it */
    struct idset new_hosts; /* that it has asked to add */
    msec_t deadline;        /* for free slots; until it is translated, for telling the user of the wait */
};

void spawn_request(struct head *head, uint32_t node, const Request *request);
/* Takes a HEAD_SPAWN_TRANSLATED. */
void spawn_translated(struct head *head, const struct head_event *event);
/* Starts or refuses the job's requests that wait for slots. */
void spawn_advance(struct job *job);
/* One of the children did not start: kills the others. */
void spawn_doom(struct world *world);
void spawn_answer(struct world *world);
void spawn_free(struct spawn *spawn);
