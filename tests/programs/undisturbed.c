/* Makes the system calls that a stop by ptrace would cut short, and prints PASS if none was. It sleeps in
 * them first, and then is busy in them. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    WAIT_MS = 400,
    PERIOD = 251, /* of the bytes that are written */
};

static unsigned char data[PERIOD << 14]; /* more than a pipe holds */

static int fail(const char *call)
{
    perror(call);
    return 1;
}

static long now_ms(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static bool arrives_in_order(int fd)
{
    static unsigned char piece[1 << 16];
    size_t total = 0;

    for (ssize_t size; (size = read(fd, piece, sizeof piece)) > 0; total += size)
        if (memcmp(piece, data + total % PERIOD, size) != 0)
            return false;
    return total % sizeof data == 0;
}

/* The reader begins late. */
static bool writes_whole(const int *ends, bool is_socket)
{
    int status;

    if (fork() == 0) {
        close(ends[1]);
        usleep(WAIT_MS * 1000);
        _exit(!arrives_in_order(ends[0]));
    }
    for (long end = now_ms() + 2L * WAIT_MS; now_ms() < end;)
        if ((is_socket ? send(ends[1], data, sizeof data, 0) : write(ends[1], data, sizeof data)) !=
            sizeof data)
            return false;
    close(ends[1]);
    return wait(&status) > 0 && status == 0;
}

int main(void)
{
    int ends[2], poller = epoll_create1(0), noise = open("/dev/urandom", O_RDONLY);
    struct epoll_event event;

    for (size_t i = 0; i < sizeof data; i++)
        data[i] = i % PERIOD;
    if (epoll_wait(poller, &event, 1, WAIT_MS) != 0)
        return fail("epoll_wait");
    for (long end = now_ms() + WAIT_MS; now_ms() < end;)
        if (epoll_wait(poller, &event, 1, 1) != 0)
            return fail("a short epoll_wait");
    if (usleep(WAIT_MS * 1000) != 0)
        return fail("usleep");
    if (pipe(ends) != 0 || !writes_whole(ends, false))
        return fail("write");
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 || !writes_whole(ends, true))
        return fail("send");
    for (long end = now_ms() + WAIT_MS; now_ms() < end;)
        if (read(noise, data, sizeof data) != sizeof data || getrandom(data, sizeof data, 0) != sizeof data)
            return fail("random numbers");
    puts("PASS");
    return 0;
}
