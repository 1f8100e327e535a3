/* Where a running rank is, for people who look for a hang. */
#pragma once

#include <sys/types.h>

/* The stack of the rank whose first process is `pid`, in the form of Sample.stack; behind a wrapper script,
 * that of the program under it. If there is none, one line in parentheses says why. The caller frees it.
 *
 * It may block for a few seconds, so call it on a worker. Meanwhile wait4(-1) may report a ptrace stop. */
char *stack_of(pid_t pid);
