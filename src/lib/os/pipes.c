#include "lib/os/pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

enum {
    LOW_NUMBERS = 64,
    TABLE_SIZE = 8192,
};

size_t pipes_raise_limit(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return limit.rlim_cur;
}

/* Once there are threads, each doubling of the descriptor table waits out an RCU grace period. */
void pipes_prepare(void)
{
    size_t limit = pipes_limit();
    int high = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)(limit < TABLE_SIZE ? limit : TABLE_SIZE) - 1);

    if (high >= 0)
        close(high);
}

size_t pipes_limit(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

/* Leaves low numbers free for libraries that use select(), and for the ranks' ends: a starting rank copies
 * the descriptors up to its own. */
static bool adopt(struct rank_pipe *channel, int ours, int rank)
{
    int high = ours >= LOW_NUMBERS && ours < FD_SETSIZE ? fcntl(ours, F_DUPFD_CLOEXEC, FD_SETSIZE) : -1;

    if (high >= 0) {
        close(ours);
        ours = high;
    }
    fcntl(ours, F_SETFL, O_NONBLOCK);
    *channel = (struct rank_pipe){ours, rank};
    return true;
}

bool pipes_from_rank(struct rank_pipe *channel)
{
    int fds[2];

    return pipe2(fds, O_CLOEXEC) == 0 && adopt(channel, fds[0], fds[1]);
}

bool pipes_to_rank(struct rank_pipe *channel)
{
    int fds[2];

    return pipe2(fds, O_CLOEXEC) == 0 && adopt(channel, fds[1], fds[0]);
}

bool pipes_both_ways(struct rank_pipe *channel)
{
    int fds[2];

    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) == 0 && adopt(channel, fds[0], fds[1]);
}

bool pipes_terminal(struct rank_pipe *channel, unsigned rows, unsigned columns)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct termios modes;

    if (master < 0)
        return false;
    int slave = unlockpt(master) == 0 ? ioctl(master, TIOCGPTPEER, O_WRONLY | O_NOCTTY | O_CLOEXEC) : -1;
    if (slave < 0) {
        int errnum = errno;

        close(master);
        errno = errnum;
        return false;
    }
    tcgetattr(slave, &modes);
    cfmakeraw(&modes);
    tcsetattr(slave, TCSANOW, &modes);
    ioctl(slave, TIOCSWINSZ, &(struct winsize){.ws_row = rows, .ws_col = columns});
    return adopt(channel, master, slave);
}

bool pipes_readable(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 1;
}

size_t pipes_peek_end(int fd, char *data, size_t size)
{
    int waiting = 0, copy[2];

    if (ioctl(fd, FIONREAD, &waiting) != 0 || waiting == 0 || pipe2(copy, O_CLOEXEC | O_NONBLOCK) != 0)
        return 0;
    fcntl(copy[1], F_SETPIPE_SZ, fcntl(fd, F_GETPIPE_SZ));
    ssize_t left = tee(fd, copy[1], waiting, SPLICE_F_NONBLOCK), got = 0;
    /* The odd part goes first, so that the last read is a full one. */
    while (left > 0 && (got = read(copy[0], data, (left - 1) % size + 1)) > 0)
        left -= got;
    close(copy[0]);
    close(copy[1]);
    return got > 0 ? got : 0;
}
