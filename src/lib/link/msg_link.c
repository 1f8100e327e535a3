#include "lib/link/msg_link.h"

#include <stdlib.h>

#include "lib/base/buf.h"
#include "lib/base/mem.h"
#include "lib/wire/msg.h"

enum {
    FLUSH_TIMEOUT_MS = 500
};

struct msg_link {
    struct link *link;
    struct buf partial; /* the pieces so far of a message that fills several frames */
    struct msg_link_ops ops;
    void *ctx;
};

static void on_frame(void *ctx, struct link *from, const struct frame *frame)
{
    struct msg_link *link = ctx;

    if (!frame)
        return;
    if ((frame->flags & FRAME_MORE || link->partial.size) && link->partial.size <= MSG_MAX_SIZE)
        buf_add(&link->partial, frame->data, frame->size);
    if (frame->flags & FRAME_MORE)
        return;
    struct blob *message = link->partial.size ? blob_of(link->partial.data, link->partial.size)
                                              : blob_part(frame->owner, frame->data, frame->size);
    buf_clear(&link->partial);
    link->ops.message(link->ctx, message, frame->flags);
    blob_unref(message);
}

static void on_ended(void *ctx, struct link *ended, const char *why)
{
    struct msg_link *link = ctx;

    link_free(link->link);
    link->link = NULL;
    link->ops.closed(link->ctx);
}

struct msg_link *msg_link_over(struct event_base *loop, struct channel channel,
                               const struct msg_link_ops *ops, void *ctx)
{
    static const struct link_ops link_ops = {on_frame, on_ended};
    struct msg_link *link = xmalloc(sizeof *link);

    *link = (struct msg_link){.ops = *ops, .ctx = ctx};
    link->link = link_new(loop, channel, &link_ops, link);
    return link;
}

struct msg_link *msg_link_new(struct event_base *loop, int fd, bool shares_arena,
                              const struct msg_link_ops *ops, void *ctx)
{
    struct msg_link *link = msg_link_over(loop, (struct channel){fd, fd, NULL}, ops, ctx);

    if (shares_arena)
        link_share_arena(link->link);
    return link;
}

void msg_link_free(struct msg_link *link)
{
    if (!link)
        return;
    if (link->link)
        link_flush(link->link, FLUSH_TIMEOUT_MS);
    link_free(link->link);
    buf_clear(&link->partial);
    free(link);
}

void msg_link_send(struct msg_link *link, struct blob *message, uint8_t flags)
{
    for (size_t offset = 0; link->link;) {
        size_t left = message->size - offset;
        struct frame frame = {.type = FRAME_UP,
                              .flags = left > FRAME_MAX_DATA ? flags | FRAME_MORE : flags,
                              .data = message->data + offset,
                              .size = left > FRAME_MAX_DATA ? FRAME_MAX_DATA : left,
                              .owner = message};

        link_send(link->link, &frame);
        if ((offset += frame.size) == message->size)
            break;
    }
    blob_unref(message);
}
