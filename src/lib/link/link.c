#include "lib/link/link.h"
#include "lib/os/arena.h"

#include <errno.h>
#include <event2/buffer.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

enum {
    READ_SIZE = 32 << 10,
    READ_BUDGET = 1 << 20, /* in one turn, so that other links get theirs */
    LEAST_UNCOPIED_SIZE = 2048,
    SOCKET_BUFFER = 1 << 20,
    UNANSWERED_RETRIES = 3,
};

struct link {
    struct channel channel;
    const struct link_ops *ops;
    void *ctx;
    struct event *readable, *writable;
    struct evbuffer *output;
    bool writing, shares_arena;
    int write_errno;
    struct blob *input;
    size_t held;
    size_t needed; /* the size of the frame that `input` begins, if that is known */
    bool reading, freed;
};

void channel_close(struct channel channel)
{
    tls_free(channel.tls);
    close(channel.in);
    if (channel.out != channel.in)
        close(channel.out);
}

/* As evbuffer_write(), but a socket whose peer has gone raises no SIGPIPE. */
static int write_plain(struct link *link)
{
    struct iovec parts[64];

    if (link->channel.out != link->channel.in)
        return evbuffer_write(link->output, link->channel.out);
    size_t count = evbuffer_peek(link->output, -1, NULL, parts, COUNT_OF(parts));
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = count < COUNT_OF(parts) ? count : COUNT_OF(parts)};
    ssize_t sent = sendmsg(link->channel.out, &message, MSG_NOSIGNAL);

    return sent < 0 ? -1 : evbuffer_drain(link->output, sent);
}

/* 0, or the errno that stopped it. */
static int flush(struct link *link)
{
    struct tls *tls = link->channel.tls;
    struct evbuffer_iovec next;

    while (evbuffer_get_length(link->output)) {
        if (!tls) {
            if (write_plain(link) < 0)
                return errno;
            continue;
        }
        evbuffer_peek(link->output, 1, NULL, &next, 1);
        ssize_t written = tls_write(tls, next.iov_base, next.iov_len);
        if (written <= 0)
            return written ? errno : EPIPE;
        evbuffer_drain(link->output, written);
    }
    return tls && tls_flush(tls) < 0 ? errno : 0;
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    struct link *link = arg;
    int errnum = flush(link);

    link->writing = errnum != 0;
    if (errnum == EAGAIN || errnum == EINTR) {
        event_add(link->writable, NULL);
    } else if (errnum) { /* what has arrived is still read */
        link->write_errno = errnum;
        event_active(link->readable, EV_READ, 0);
    }
}

static void release(const void *data, size_t size, void *blob)
{
    blob_unref(blob);
}

static void enqueue(struct link *link, const struct frame *frame)
{
    size_t ranges_size = (size_t)frame->range_count * FRAME_RANGE_SIZE;
    bool shared = frame->owner && frame->size >= LEAST_UNCOPIED_SIZE;
    uint8_t header[FRAME_HEADER_SIZE];

    frame_write_header(frame, header);
    if (evbuffer_expand(link->output, sizeof header + ranges_size + (shared ? 0 : frame->size)) < 0)
        abort();
    evbuffer_add(link->output, header, sizeof header);
    if (ranges_size)
        evbuffer_add(link->output, frame->ranges, ranges_size);
    if (shared &&
        evbuffer_add_reference(link->output, frame->data, frame->size, release, blob_ref(frame->owner)) < 0)
        abort();
    if (!shared && frame->size)
        evbuffer_add(link->output, frame->data, frame->size);
    if (!link->writing)
        event_active(link->writable, EV_WRITE, 0);
    link->writing = true;
}

void link_send(struct link *link, const struct frame *frame)
{
    struct frame lent = *frame;
    struct arena_span span;

    if (link->write_errno || (frame->type == FRAME_BEAT && link->writing))
        return;
    if (link->shares_arena && arena_lend(frame->data, frame->size, &span)) {
        lent.flags |= FRAME_ARENA;
        lent.data = (const uint8_t *)&span;
        lent.size = sizeof span;
    }
    enqueue(link, &lent);
}

void link_share_arena(struct link *link)
{
    link->shares_arena = true;
}

void link_flush(struct link *link, int timeout_ms)
{
    while (link->writing && !link->write_errno && flush(link) == EAGAIN &&
           poll(&(struct pollfd){.fd = link->channel.out, .events = POLLOUT}, 1, timeout_ms) > 0)
        continue;
}

/* A large frame is read up to the next one's header and no further, so that its bytes are never moved. */
static size_t next_capacity(const struct link *link)
{
    return link->needed < READ_SIZE ? READ_SIZE : link->needed + FRAME_HEADER_SIZE;
}

/* Moves the held bytes from `start` on to the front of a new buffer. */
static void renew_input(struct link *link, size_t start, size_t capacity)
{
    struct blob *old = link->input;

    /* A large frame is mostly output, which from the arena reaches the client without another copy. */
    link->input = capacity > READ_SIZE ? arena_blob_new(capacity) : blob_new(capacity);
    if (old)
        memcpy(link->input->data, old->data + start, link->held);
    blob_unref(old);
}

/* False if the frame holds no span of the arena. */
static bool deliver_from_arena(struct link *link, struct frame frame)
{
    struct arena_span span;

    if (frame.size != sizeof span)
        return false;
    memcpy(&span, frame.data, sizeof span);
    struct blob *bytes = frame.owner = arena_accept(span);
    if (!bytes)
        return false;
    frame.flags &= ~FRAME_ARENA;
    frame.data = bytes->data;
    frame.size = bytes->size;
    link->ops->frame(link->ctx, link, &frame);
    blob_unref(bytes);
    return true;
}

/* False if the bytes are no frame. */
static bool deliver(struct link *link)
{
    struct frame frame;
    size_t used = 0;

    while (!link->freed) {
        ssize_t size = frame_parse(link->input->data + used, link->held - used, &frame);

        if (size < 0)
            return false;
        link->needed = size;
        if (size == 0 || link->needed > link->held - used)
            break;
        used += size;
        frame.owner = (size_t)size > link->input->size / 2
                          ? link->input
                          : NULL; /* a small frame must not keep a large buffer alive */
        if (!(frame.flags & FRAME_ARENA))
            link->ops->frame(link->ctx, link, &frame);
        else if (!deliver_from_arena(link, frame))
            return false;
    }
    link->held -= used;
    /* Frames in the arena may have been lent to another process, which is no reference of this one's. */
    if (link->input->references > 1 || (used && link->input->holders))
        renew_input(link, used, next_capacity(link));
    else if (used)
        memmove(link->input->data, link->input->data + used, link->held);
    return true;
}

static size_t make_room(struct link *link)
{
    size_t size = next_capacity(link);

    if (!link->input || size > link->input->size)
        renew_input(link, 0, size);
    return size - link->held;
}

/* Why the link has ended, or NULL. */
static const char *drain(struct link *link)
{
    struct tls *tls = link->channel.tls;
    size_t total = 0;

    while (!link->freed) {
        size_t room = make_room(link);
        uint8_t *place = link->input->data + link->held;
        ssize_t got = tls ? tls_read(tls, place, room) : read(link->channel.in, place, room);

        if (got == 0)
            return link->write_errno ? strerror(link->write_errno) : "closed by the other end";
        if (got < 0 && errno != EAGAIN && errno != EINTR)
            return strerror(errno);
        if (got < 0)
            return link->write_errno ? strerror(link->write_errno) : NULL;
        link->held += got;
        total += got;
        if (!deliver(link))
            return "a malformed frame came";
        bool more =
            tls ? total < READ_BUDGET || tls_has_pending(tls) : total < READ_BUDGET && (size_t)got == room;
        if (!more && !link->write_errno)
            break;
    }
    return NULL;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct link *link = arg;

    link->reading = true;
    const char *why = drain(link);
    if (why && !link->freed)
        link->ops->ended(link->ctx, link, why);
    else if (!link->freed && (link->held || (link->channel.tls && tls_has_pending(link->channel.tls))))
        link->ops->frame(link->ctx, link, NULL);
    link->reading = false;
    if (link->freed)
        link_free(link);
}

struct link *link_new(struct event_base *loop, struct channel channel, const struct link_ops *ops, void *ctx)
{
    struct link *link = xmalloc(sizeof *link);

    evutil_make_socket_nonblocking(channel.in);
    evutil_make_socket_nonblocking(channel.out);
    if (channel.tls) /* TCP sizes its own buffers better */
        setsockopt(channel.out, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    else
        setsockopt(channel.out, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER}, sizeof(int));
    *link = (struct link){.channel = channel,
                          .ops = ops,
                          .ctx = ctx,
                          .readable = event_new(loop, channel.in, EV_READ | EV_PERSIST, on_readable, link),
                          .writable = event_new(loop, channel.out, EV_WRITE, on_writable, link),
                          .output = evbuffer_new()};
    event_add(link->readable, NULL);
    return link;
}

void link_free(struct link *link)
{
    if (!link)
        return;
    link->freed = true;
    if (link->reading)
        return;
    if (link->writing && !link->write_errno)
        flush(link);
    event_free(link->readable);
    event_free(link->writable);
    evbuffer_free(link->output);
    channel_close(link->channel);
    blob_unref(link->input);
    free(link);
}

bool link_is_unreachable(const struct link *link)
{
    struct tcp_info info;

    if (getsockopt(link->channel.out, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) < 0)
        return false;
    /* A host with full buffers also causes retries, but it acknowledges them. */
    bool unanswered = info.tcpi_last_ack_recv > info.tcpi_last_data_sent;
    return (info.tcpi_retransmits >= UNANSWERED_RETRIES && unanswered) ||
           info.tcpi_probes >= UNANSWERED_RETRIES;
}
