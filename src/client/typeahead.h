/* Returns typed text to a terminal, which unlike a pipe cannot be looked into without taking the text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Makes `text` the next thing that is read from `fd`, which must be the controlling terminal with this
 * process in its foreground. False if the text is too long, or if the kernel forbids it, as many now do. */
bool typeahead_restore(int fd, const char *text, size_t size);
