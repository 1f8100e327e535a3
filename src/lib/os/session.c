#include "lib/os/session.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

void session_leave(void)
{
    if (!getenv("PBS_JOBID") || getsid(0) == getpid()) {
        setsid();
        return;
    }
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC); /* qsub -I has one */

    setpgid(0, 0);
    if (terminal >= 0) {
        ioctl(terminal, TIOCNOTTY);
        close(terminal);
    }
}
