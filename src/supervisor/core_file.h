/* Finds where the kernel has put a core dump. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <time.h>

/* `pattern` is that of core(5), `with_pid` is kernel.core_uses_pid, and `directory` is the one that the
 * process died in. Returns the path of a file written at `since` or later; or, if a program takes the dumps,
 * words that say so; or NULL. The caller frees it. */
char *core_file_by_pattern(const char *pattern, bool with_pid, pid_t pid, const char *directory,
                           time_t since);
/* The same with this host's settings. */
char *core_file_find(pid_t pid, const char *directory, time_t since);
