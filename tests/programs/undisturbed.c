/* Waits in the system calls that a stop by ptrace would cut short, and prints PASS if none was. */
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WAIT_MS = 400
};

static char data[1 << 17]; /* more than a pipe holds */

static int fail(const char *call)
{
    perror(call);
    return 1;
}

int main(void)
{
    int ends[2], poller = epoll_create1(0);
    struct epoll_event event;

    if (epoll_wait(poller, &event, 1, WAIT_MS) != 0)
        return fail("epoll_wait");
    for (int i = 0; i < WAIT_MS; i++)
        if (epoll_wait(poller, &event, 1, 1) != 0)
            return fail("a short epoll_wait");
    if (usleep(WAIT_MS * 1000) != 0 || pipe(ends) != 0)
        return fail("usleep");
    if (fork() == 0) {
        usleep(WAIT_MS * 1000);
        close(ends[1]);
        while (read(ends[0], data, sizeof data) > 0)
            continue;
        return 0;
    }
    if (write(ends[1], data, sizeof data) != sizeof data)
        return fail("write");
    close(ends[1]);
    wait(NULL);
    puts("PASS");
    return 0;
}
