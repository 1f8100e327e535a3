/* What went wrong and what to try, worded by whoever knows the cause. A zeroed one holds no error. */
#pragma once

#include <stdbool.h>

#include "lib/base/mem.h"

/* The exit statuses that tutti gives of its own. */
enum {
    STATUS_USAGE = 2,
    STATUS_TIMEOUT = 124,
    STATUS_TUTTI = 125,
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128,
};

struct error {
    char text[1024];
    char hint[512];
};

/* Replaces the text and clears the hint. Returns false, for `return error_set(...)`. */
bool error_set(struct error *err, const char *format, ...) PRINTF_LIKE(2);
/* Returns false. */
bool error_hint(struct error *err, const char *format, ...) PRINTF_LIKE(2);
/* Puts words, such as a file and line, before the text. Returns false. */
bool error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2);
