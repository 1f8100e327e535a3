/* Looks at a process and at those below it by the kernel's lists of children, which is far cheaper than a
 * table of the host's processes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The first process that passes `test`, or 0. It goes breadth first from `root`, over `most` at most. */
pid_t descendants_find(pid_t root, size_t most, bool (*test)(pid_t pid, const void *arg), const void *arg);
/* Whether any of them lacks `path`, as one in a container may. */
bool descendants_lack(pid_t root, const char *path);
