/* What has happened to a job, kept for its report and told to its user. */
#pragma once

#include "head/core/state.h"

/* The user sees it only with -v. */
void timeline_note(struct job *job, const char *kind, const char *format, ...) PRINTF_LIKE(3);
/* The user sees it. */
void timeline_say(struct job *job, const char *kind, const char *format, ...) PRINTF_LIKE(3);
/* The same for a failure at the time `at`. The user sees when that was, if the job had started. */
void timeline_say_failure(struct job *job, msec_t at, const char *kind, const char *format, ...)
    PRINTF_LIKE(4);
void timeline_clear(struct job *job);
