#include "client/peek.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/mem.h"

enum {
    BULK_SIZE = 64 << 10,
    LARGE_PIPE = 1 << 20 /* the most that the kernel allows by default */
};

struct peek {
    int fd;
    bool is_pipe;
    int copy[2], null;  /* for a pipe: tee() fills the copy, and splicing to /dev/null drops bytes */
    size_t consumed;    /* from a pipe */
    struct buf scratch; /* for a socket */
};

static bool is_stream_socket(int fd)
{
    int type;

    return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 && type == SOCK_STREAM;
}

/* The empty tee() finds out whether a sandbox refuses the call. */
static bool prepare_copy(struct peek *peek)
{
    peek->null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return peek->null >= 0 && pipe2(peek->copy, O_CLOEXEC | O_NONBLOCK) == 0 &&
           tee(peek->fd, peek->copy[1], 0, SPLICE_F_NONBLOCK) == 0;
}

struct peek *peek_new(int fd)
{
    struct peek *peek = xmalloc(sizeof *peek);
    struct stat about;

    *peek = (struct peek){.fd = fd, .copy = {-1, -1}, .null = -1};
    peek->is_pipe = fstat(fd, &about) == 0 && S_ISFIFO(about.st_mode);
    if (peek->is_pipe ? prepare_copy(peek) : is_stream_socket(fd))
        return peek;
    peek_free(peek);
    return NULL;
}

void peek_free(struct peek *peek)
{
    if (!peek)
        return;
    if (peek->null >= 0)
        close(peek->null);
    if (peek->copy[0] >= 0) {
        close(peek->copy[0]);
        close(peek->copy[1]);
    }
    buf_clear(&peek->scratch);
    free(peek);
}

static ssize_t nothing_yet(void)
{
    errno = EAGAIN;
    return -1;
}

static void drop_from_pipe(const struct peek *peek, int fd, size_t size)
{
    for (ssize_t dropped;
         size && (dropped = splice(fd, NULL, peek->null, NULL, size, SPLICE_F_NONBLOCK)) > 0;)
        size -= dropped;
}

static ssize_t read_pipe(const struct peek *peek, size_t skip, void *data, size_t size)
{
    ssize_t copied = tee(peek->fd, peek->copy[1], skip + size, SPLICE_F_NONBLOCK);

    if (copied <= 0)
        return copied;
    drop_from_pipe(peek, peek->copy[0], skip);
    return read(peek->copy[0], data, size);
}

static ssize_t read_socket(struct peek *peek, size_t skip, void *data, size_t size)
{
    char *all = buf_reserve(&peek->scratch, skip + size);
    ssize_t copied = recv(peek->fd, all, skip + size, MSG_PEEK | MSG_DONTWAIT);

    if (copied <= 0)
        return copied;
    if ((size_t)copied <= skip)
        return nothing_yet();
    memcpy(data, all + skip, copied - skip);
    return (ssize_t)(copied - skip);
}

ssize_t peek_read(struct peek *peek, size_t skip, void *data, size_t size)
{
    /* Asked first, since the writer may add more just before it closes. */
    bool closed = poll(&(struct pollfd){peek->fd, POLLRDHUP, 0}, 1, 0) == 1;
    int waiting;

    if (ioctl(peek->fd, FIONREAD, &waiting) != 0)
        return -1;
    if ((size_t)waiting <= skip)
        return closed ? 0 : nothing_yet();
    return peek->is_pipe ? read_pipe(peek, skip, data, size) : read_socket(peek, skip, data, size);
}

static void enlarge(int fd)
{
    if (fcntl(fd, F_GETPIPE_SZ) < LARGE_PIPE)
        fcntl(fd, F_SETPIPE_SZ, LARGE_PIPE);
}

static void consume_from_pipe(struct peek *peek, size_t size)
{
    drop_from_pipe(peek, peek->fd, size);
    /* No more than the pipe holds can be on its way to the rank, so its size limits the speed. */
    if (peek->consumed < BULK_SIZE && peek->consumed + size >= BULK_SIZE) {
        enlarge(peek->fd);
        enlarge(peek->copy[1]);
    }
    peek->consumed += size;
}

static void consume_from_socket(struct peek *peek, size_t size)
{
    char *ignored = buf_reserve(&peek->scratch, size);

    for (ssize_t dropped; size && (dropped = recv(peek->fd, ignored, size, MSG_DONTWAIT)) > 0;)
        size -= dropped;
}

void peek_consume(struct peek *peek, size_t size)
{
    if (peek->is_pipe)
        consume_from_pipe(peek, size);
    else
        consume_from_socket(peek, size);
}
