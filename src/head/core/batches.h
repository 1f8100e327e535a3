/* A batch as a whole: all jobs of one client, which `ps`, `wait` and `kill` take for one job. The client
 * decides what runs, and says how the batch has ended. */
#pragma once

#include "lib/wire/msg.h"

struct head;
struct job;

/* Takes BATCH, and what is asked of a batch by its id. False for any other question. */
bool batches_ask(struct head *head, uint64_t client, const Ask *ask);
/* Adds the batches that have this id or name, or all if it is empty. */
void batches_list(const struct head *head, const char *name, Answer *answer);
bool batches_has_id(const struct head *head, const char *id);
/* Whether the job is a task of a batch. */
bool batches_has(const struct job *job);
/* Whether a LIST shows such a task: if it names the task, or asks for the stacks of the batch. */
bool batches_lists(const struct job *job, const Ask *ask);

void batches_task_ended(const struct job *job, const JobStatus *status);
void batches_recorded(struct head *head, uint32_t id);
void batches_advance(struct head *head);
void batches_client_gone(struct head *head, uint64_t client);
void batches_clear(struct head *head);
