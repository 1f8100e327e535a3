/* Where a running rank is, for people who look for a hang. */
#pragma once

#include <sys/types.h>

/* The stack of the rank whose first process is `pid`, in the form of Sample.stack; behind a wrapper script,
 * that of the program under it. If there is none, one line in parentheses says why. The caller frees it.
 *
 * It blocks, for two seconds at most, so call it on a worker. A helper process does the tracing, so the
 * caller's own wait4(-1) sees neither ptrace stops nor the helper. */
char *stack_of(pid_t pid);
