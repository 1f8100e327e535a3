/* Prints tutti's own messages on standard error, after "tutti: ". While jobs run, use job_client_say(), which
 * keeps them out of the middle of a rank's line. */
#pragma once

#include "lib/base/error.h"

void say(const char *format, ...) PRINTF_LIKE(1);
/* Says the text and the hint, and returns `status`. */
int say_error(const struct error *err, int status);
/* Whether standard error is a terminal that can erase a line, as a line of progress needs. */
bool can_show_progress(void);
