/* Closing many descriptors at once, on any kernel. These are safe after fork() and vfork(). */
#pragma once

#include <stdbool.h>

/* Closes `first`, `last` and all between them. */
void close_between(int first, int last);
void close_from(int first);
/* Whether the kernel has what unshare_descriptors_below() needs. It came with Linux 5.9. */
bool can_unshare_descriptors(void);
/* For a process that shares its parent's table: gives it one of its own, with those below `end` only. */
bool unshare_descriptors_below(int end);
