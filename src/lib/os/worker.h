/* Threads for calls that may block, and the way back to the event loop. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

typedef void task_fn(void *arg);

/* Runs tasks from any thread on the loop's thread, in the order of posting. */
struct inbox;

struct inbox *inbox_new(struct event_base *loop);
/* Runs no pending task. Nobody may post afterwards. */
void inbox_free(struct inbox *inbox);
void inbox_post(struct inbox *inbox, task_fn *task, void *arg);
/* Runs what has been posted so far, now. */
void inbox_drain(struct inbox *inbox);

/* One thread, started on first use with every signal blocked, that runs tasks in order. */
struct worker;

struct worker *worker_new(struct event_base *loop);
/* Waits for the queued tasks and runs their `done`. Must not be called from a `done`. */
void worker_free(struct worker *worker);
/* Runs `work` on the thread and then `done`, unless it is NULL, on the loop. */
void worker_run(struct worker *worker, task_fn *work, task_fn *done, void *arg);
/* The CPU time of the thread, in nanoseconds. It stands still while a call is blocked. */
uint64_t worker_effort(const struct worker *worker);
