/* A job's life: waiting, preloading, running, cleaning up, perhaps again, and its last output. */
#pragma once

#include "head/core/state.h"
#include "lib/placement/place.h"

void job_submit(struct head *head, uint64_t client, const Submit *submit);
void job_free(struct job *job);
/* Has job_advance() called before the head is done with the event at hand. */
void job_touch(struct job *job);
/* May end and free the job. */
void job_advance(struct job *job);
/* Its first world has a place. */
void job_begin(struct job *job, const struct placed *placed);
/* Its files are on every host. */
void job_staged(struct job *job);

/* One of its records is written. */
void job_recorded(struct head *head, uint32_t id);
/* Takes Interrupted and Cleaned. */
void job_from_node(struct head *head, uint32_t node, const Msg *msg);
/* Takes Stop, Flush and Hurry. */
void job_from_client(struct head *head, uint64_t client, const Msg *msg);
/* The job, if it is this client's; else NULL. */
struct job *job_of_client(const struct head *head, uint32_t id, uint64_t client);
void job_client_gone(struct job *job, uint64_t client);
void job_host_lost(struct job *job, uint32_t node);
void job_supervisor_lost(struct head *head, uint32_t node, const SupervisorLost *lost);
