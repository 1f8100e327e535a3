/* Reads from a rank's standard error what it failed of: its exception, and whether that only tells of
 * another rank's failure. No library says so in any other way. */
#pragma once

#include "lib/wire/msg.h"

/* `text` is the end of what the rank wrote. NULL if it holds neither an exception nor a symptom. */
LastWords *last_words_read(const char *text, size_t size);
/* Whether a piece of standard error seems to tell of an error. It looks only at the piece's end, so it is
 * cheap enough for all output. */
bool last_words_show_error(const void *data, size_t size, Symptom *symptom);
