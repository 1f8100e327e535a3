/* Starting one of tutti's own processes without exec. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* As fork(2), for a process without threads. Each of the two gets in `*fd` its end of a new socket. The child
 * keeps no other descriptor but the three standard ones, so its parent's event loop is of no use to it.
 * `errors` becomes its standard error. */
pid_t fork_with_socket(int errors, int *fd);
/* As exit(3), but without the libraries' destructors, which in a forked process cost a fifth of all its page
 * faults. */
_Noreturn void exit_forked(int status);
/* Makes the descriptor lead to /dev/null. */
void point_at_null(int fd);
/* As nohup leaves SIGHUP. */
bool signal_is_ignored(int signo);
