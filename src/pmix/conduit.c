#include "pmix/conduit.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

struct conduit {
    int fd;
    struct event *readable, *writable;
    struct buf input, output;
    size_t sent; /* of `output` */
    conduit_fn *on_input;
    void *ctx;
};

void conduit_poll(struct conduit *conduit)
{
    char block[65536];
    ssize_t size = recv(conduit->fd, block, sizeof block, 0);

    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size > 0)
        buf_add(&conduit->input, block, size);
    else
        event_del(conduit->readable);
    conduit->on_input(conduit->ctx, &conduit->input, size <= 0);
}

static void on_readable(evutil_socket_t fd, short what, void *conduit)
{
    conduit_poll(conduit);
}

/* How many bytes need not be sent again. */
static size_t send_some(struct conduit *conduit, const char *data, size_t size)
{
    ssize_t sent = send(conduit->fd, data, size, MSG_NOSIGNAL);

    if (sent < 0)
        sent = errno == EAGAIN || errno == EINTR ? 0 : (ssize_t)size;
    if ((size_t)sent < size)
        event_add(conduit->writable, NULL);
    return sent;
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct conduit *conduit = arg;

    conduit->sent +=
        send_some(conduit, conduit->output.data + conduit->sent, conduit->output.size - conduit->sent);
    if (conduit->sent == conduit->output.size) {
        buf_clear(&conduit->output);
        conduit->sent = 0;
    }
}

void conduit_write(struct conduit *conduit, const void *data, size_t size)
{
    size_t sent = conduit->output.size ? 0 : send_some(conduit, data, size);

    if (sent < size)
        buf_add(&conduit->output, (const char *)data + sent, size - sent);
}

struct conduit *conduit_new(struct event_base *loop, int fd, conduit_fn *on_input, void *ctx)
{
    struct conduit *conduit = xmalloc(sizeof *conduit);

    *conduit = (struct conduit){.fd = fd, .on_input = on_input, .ctx = ctx};
    conduit->readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, conduit);
    conduit->writable = event_new(loop, fd, EV_WRITE, on_writable, conduit);
    event_add(conduit->readable, NULL);
    return conduit;
}

void conduit_free(struct conduit *conduit)
{
    if (!conduit)
        return;
    event_free(conduit->readable);
    event_free(conduit->writable);
    close(conduit->fd);
    buf_clear(&conduit->input);
    buf_clear(&conduit->output);
    free(conduit);
}
