/* Routes jobs' output and tutti's own messages to standard output, standard error and files. For flow
 * control, the head gets credit for each piece once it is written. */
#pragma once

#include <event2/event.h>

#include "client/output_sink.h"
#include "client/output_style.h"
#include "lib/wire/msg.h"

struct job_output;

/* `head` gets Credit, Flush and Stop. It borrows `log`, which may be NULL. */
struct job_output *job_output_new(struct event_base *loop, struct sink head, const struct output_log *log);
/* Runs the loop until all is written, or given up. */
void job_output_free(struct job_output *out);

/* Borrows `style` until the job is removed. */
void job_output_add_job(struct job_output *out, uint32_t job, const struct output_style *style);
void job_output_remove_job(struct job_output *out, uint32_t id);
/* Takes Launched, Output, Drained and Flush. `owner` is for blob_part(). */
void job_output_receive(struct job_output *out, const Msg *msg, struct blob *owner);

/* Appends a line to a file of events. If that fails the user is told, once, and the jobs go on. */
void job_output_event(struct job_output *out, const char *path, const char *line);
void job_output_say(struct job_output *out, const char *text);
/* A line that a terminal shows until it is replaced, or removed by an empty one. */
void job_output_status(struct job_output *out, const char *text);
/* From now on, output is given up when its reader takes nothing for a while, or if `impatient`, is slow.
 * A log is never given up. */
void job_output_hurry(struct job_output *out, bool impatient);
