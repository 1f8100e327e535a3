/* Writes jobs' output and tutti's own lines, and gives the head credit for what is written. */
#pragma once

#include <event2/event.h>

#include "client/output_style.h"
#include "lib/wire/msg.h"

struct console;

/* `head` gets Credit, Flush and Stop. */
struct console *console_new(struct event_base *loop, struct sink head);
/* Runs the loop until all is written, or given up. */
void console_free(struct console *console);

/* Borrows `style` until the job is removed. */
void console_add_job(struct console *console, uint32_t job, const struct output_style *style);
void console_remove_job(struct console *console, uint32_t job);
/* Takes Launched, Output, Drained and Flush. `owner` is for blob_part(). */
void console_receive(struct console *console, const Msg *msg, struct blob *owner);

void console_say(struct console *console, const char *text);
/* A line that a terminal shows until it is replaced, or removed by an empty one. */
void console_status(struct console *console, const char *text);
/* From now on, output is given up when its reader takes nothing for a while, or if `impatient`, is slow. */
void console_hurry(struct console *console, bool impatient);
