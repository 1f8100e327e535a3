#include "control/channel.h"

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buf.h"
#include "wire/msg.h"

enum {
    READ_SIZE = 256 << 10,
    PARTING_PATIENCE = 500
};

struct channel {
    int fd;
    struct event *readable, *writable;
    struct buf in, out;
    size_t sent; /* of `out` */
    struct channel_ops ops;
    void *ctx;
};

/* Returns whether anything is left to send. A peer that has gone shows itself on the reading side. */
static bool flush(struct channel *channel)
{
    while (channel->sent < channel->out.size) {
        ssize_t sent = send(channel->fd, channel->out.data + channel->sent, channel->out.size - channel->sent,
                            MSG_NOSIGNAL);

        if (sent < 0 && errno == EAGAIN)
            break;
        channel->sent = sent < 0 ? channel->out.size : channel->sent + (size_t)sent;
    }
    if (channel->sent >= channel->out.size / 2) {
        buf_drop(&channel->out, channel->sent);
        channel->sent = 0;
    }
    return channel->out.size > 0;
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct channel *channel = arg;

    if (flush(channel))
        event_add(channel->writable, NULL);
}

/* False if the peer speaks nonsense. */
static bool deliver(struct channel *channel)
{
    size_t used = 0;
    uint32_t size = 0;

    while (channel->in.size - used >= sizeof size) {
        memcpy(&size, channel->in.data + used, sizeof size);
        if (size == 0 || size > MSG_MAX_SIZE)
            return false;
        if (channel->in.size - used - sizeof size < size)
            break;
        channel->ops.message(channel->ctx, (uint8_t *)channel->in.data + used + sizeof size, size);
        used += sizeof size + size;
    }
    buf_drop(&channel->in, used);
    return true;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct channel *channel = arg;
    ssize_t size = read(fd, buf_reserve(&channel->in, READ_SIZE), READ_SIZE);

    if (size < 0 && errno == EAGAIN)
        return;
    if (size > 0)
        buf_commit(&channel->in, size);
    if (size <= 0 || !deliver(channel)) {
        event_del(channel->readable);
        channel->ops.closed(channel->ctx);
    }
}

struct channel *channel_new(struct event_base *loop, int fd, const struct channel_ops *ops, void *ctx)
{
    struct channel *channel = xmalloc(sizeof *channel);

    *channel = (struct channel){.fd = fd, .ops = *ops, .ctx = ctx};
    channel->readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, channel);
    channel->writable = event_new(loop, fd, EV_WRITE, on_writable, channel);
    event_add(channel->readable, NULL);
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    while (flush(channel) &&
           poll(&(struct pollfd){.fd = channel->fd, .events = POLLOUT}, 1, PARTING_PATIENCE) > 0)
        continue;
    event_free(channel->readable);
    event_free(channel->writable);
    close(channel->fd);
    buf_clear(&channel->in);
    buf_clear(&channel->out);
    free(channel);
}

void channel_send(struct channel *channel, const uint8_t *data, size_t size)
{
    if (channel->out.size == 0)
        event_active(channel->writable, EV_WRITE, 0);
    buf_add(&channel->out, &(uint32_t){size}, sizeof(uint32_t));
    buf_add(&channel->out, data, size);
}
