/* Answers the commands that watch jobs and manage the pool. */
#pragma once

#include "head/core/state.h"

void watch_ask(struct head *head, uint64_t client, const Ask *ask);
/* Takes Inspected and Examined. */
void watch_from_node(struct head *head, uint32_t node, const Msg *msg);
/* The job's time is up: shows where its ranks are, and then stops it. */
void watch_take_last_stacks(struct job *job);
/* Answers the questions that are ripe. */
void watch_advance(struct head *head);
void watch_client_gone(struct head *head, uint64_t client);
void watch_clear(struct head *head);
