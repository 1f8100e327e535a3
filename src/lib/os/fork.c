#include "lib/os/fork.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/os/descriptors.h"

enum {
    CHILD_FD = STDERR_FILENO + 1
};

pid_t fork_with_socket(int errors, int *fd)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    fflush(NULL);
    pid_t pid = fork();
    int errnum = errno;

    if (pid == 0) {
        dup2(errors, STDERR_FILENO);
        dup3(ends[1], CHILD_FD, O_CLOEXEC); /* ends[1] is the higher of two new numbers, so not this one */
        close_from(CHILD_FD + 1);
        *fd = CHILD_FD;
        return 0;
    }
    close(ends[1]);
    if (pid < 0)
        close(ends[0]);
    *fd = ends[0];
    errno = errnum;
    return pid;
}

void exit_forked(int status)
{
#ifdef __SANITIZE_ADDRESS__
    exit(status); /* which looks for leaks */
#else
    fflush(NULL);
    _exit(status);
#endif
}

void point_at_null(int fd)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    dup2(null, fd);
    close(null);
}

bool signal_is_ignored(int signo)
{
    struct sigaction action;

    return sigaction(signo, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}
