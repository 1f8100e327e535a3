/* What has happened to a job, kept for its report and told to its user. */
#pragma once

#include "head/core/state.h"

/* The user sees it only with -v. */
void timeline_note(struct job *job, const char *kind, const char *format, ...) PRINTF_LIKE(3);
/* The user sees it. */
void timeline_say(struct job *job, const char *kind, const char *format, ...) PRINTF_LIKE(3);
void timeline_clear(struct job *job);
