/* tutti's own messages, on standard error. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Adds `text` with "tutti: " before each of its lines. Control characters are made harmless. */
void say_format(struct buf *out, const char *text);
void say(const char *format, ...) PRINTF_LIKE(1);
/* Says the text and the hint, and returns `status`. */
int say_error(const struct error *err, int status);
