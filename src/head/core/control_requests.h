/* Answers the commands that watch jobs and manage the pool. */
#pragma once

#include "head/core/state.h"

/* An Ask whose answer must wait. */
struct question {
    uint64_t id, client; /* client 0: a job's time limit asks */
    Ask *ask;
    struct idset hosts; /* READY and ADD: those that it is about */
    size_t awaited;     /* answers from nodes */
    bool sent;
    msec_t deadline;
    struct map examined; /* node -> Examined */
};

void control_requests_ask(struct head *head, uint64_t client, const Ask *ask);
/* Takes Inspected and Examined. */
void control_requests_from_node(struct head *head, uint32_t node, const Msg *msg);
/* The job's time is up: shows where its ranks are, and then stops it. */
void control_requests_take_last_stacks(struct job *job);
/* Answers the questions that need wait no longer. */
void control_requests_advance(struct head *head);
void control_requests_client_gone(struct head *head, uint64_t client);
void control_requests_clear(struct head *head);
