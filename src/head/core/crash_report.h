/* Keeps and words what hosts have found out about crashed ranks. */
#pragma once

#include "head/core/cause.h"
#include "lib/base/buf.h"

/* Call it before the Exit is judged. */
void crash_report_note(struct world *world, const Exit *exit);
/* NULL if nothing is known of that rank in the current try. */
const Crash *crash_report_find(const struct job *job, uint32_t ordinal, uint32_t rank);
/* Takes `what`, which says how the rank has ended, and returns it with the place of its crash, if any. */
char *crash_report_word_end(const struct world *world, uint32_t rank, char *what);
/* Adds the backtrace and the core's place, each line after a newline. */
void crash_report_add_details(const struct job *job, const struct cause *cause, struct buf *text);
