#include "lib/os/drain.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "lib/base/mem.h"
#include "lib/os/descriptors.h"

static void keep_only(const struct idset *fds, int gate)
{
    int highest = gate;

    IDSET_EACH (fd, fds)
        highest = (int)fd > highest ? (int)fd : highest;
    for (int fd = 0; fd < highest; fd++)
        if (fd != gate && !idset_has(fds, fd))
            close(fd);
    close_from(highest + 1);
}

/* The parent has threads, so only system calls are safe here. */
static _Noreturn void drain(struct pollfd *streams, size_t count, int gate)
{
    char dropped[4096];
    sigset_t none;

    setsid();
    prctl(PR_SET_NAME, "tutti-drain");
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (chdir("/") != 0 || read(gate, dropped, 1) < 0)
        _exit(1);
    while (count && poll(streams, count, -1) > 0)
        for (size_t i = count; i--;) {
            ssize_t size = streams[i].revents ? read(streams[i].fd, dropped, sizeof dropped) : 1;

            if (size == 0 || (size < 0 && errno != EAGAIN))
                streams[i] = streams[--count];
        }
    _exit(0);
}

pid_t drain_start(const struct idset *fds, int *gate)
{
    size_t count = 0;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    struct pollfd *streams = xcalloc(idset_count(fds), sizeof *streams);
    IDSET_EACH (fd, fds)
        streams[count++] = (struct pollfd){.fd = (int)fd, .events = POLLIN};
    pid_t pid = fork();

    if (pid == 0) {
        keep_only(fds, ends[0]);
        drain(streams, count, ends[0]);
    }
    free(streams);
    close(ends[0]);
    if (pid < 0)
        close(ends[1]);
    else
        *gate = ends[1];
    return pid;
}
