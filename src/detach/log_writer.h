/* The recorder's hold on a job's log. It writes on other threads, so that a disk which is full or slow holds
 * back the ranks and nothing else. */
#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "lib/base/error.h"
#include "lib/base/msec.h"

struct log_writer;

/* Called from the event loop when the disk has become full, and when it has room again. */
typedef void log_full_fn(void *ctx, bool full);

/* Opens the output file of `term`. Starts no thread before the loop runs. NULL on failure. */
struct log_writer *log_writer_new(struct event_base *loop, const char *log, uint32_t term,
                                  msec_t host_timeout, log_full_fn *full, void *ctx, struct error *err);
/* Waits for what has been asked of it. */
void log_writer_free(struct log_writer *writer);
/* Adds to the output, on the caller's thread, and waits for as long as the disk is full. Sets errno on
 * failure. */
bool log_writer_append(struct log_writer *writer, const void *data, size_t size);
/* Replaces a JSON file of the log, soon, and after all output so far is on the disk. `name` must last. */
void log_writer_put(struct log_writer *writer, const char *name, const json_t *content);
/* Calls `then` from the event loop once the files that have been put so far are written. */
void log_writer_then(struct log_writer *writer, void (*then)(void *ctx), void *ctx);
