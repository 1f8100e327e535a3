/* tutti's own messages, on standard error. */
#pragma once

#include "base/error.h"

void say(const char *format, ...) PRINTF_LIKE(1);
/* Says the text and the hint, and returns `status`. */
int say_error(const struct error *err, int status);
/* Flushes standard output. If it could not be written, says so and turns a `status` of 0 into a failure. */
int say_if_unwritten(int status);
