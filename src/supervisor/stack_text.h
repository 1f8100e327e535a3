/* Words a backtrace for people, leaving out what tells them nothing. */
#pragma once

#include "lib/base/strv.h"
#include "supervisor/backtrace.h"

/* Whether that is the function's name, leading underscores aside. */
bool stack_frame_is(const struct frame_info *frame, const char *name);
/* Such as "update_halo (solver.c:42)". The caller frees it. */
char *stack_frame_text(const struct frame_info *frame);
/* Adds a line for each frame from `first` outward, and "..." for those in the middle if there are more than
 * `most`. Threads that wait in the same place give the same lines. */
void stack_lines(const struct backtrace *trace, size_t first, size_t most, struct strv *lines);
/* Whether it has a frame of the user's code, or is in an MPI call. A library without debug information counts
 * as the user's unless the thread waits for work. */
bool stack_is_telling(const struct backtrace *trace);
