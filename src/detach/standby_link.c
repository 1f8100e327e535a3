#include "detach/standby_link.h"

#include <stdlib.h>

#include "lib/base/mem.h"

struct standby_link {
    struct msg_link *link;
    struct standby_link_ops ops;
    void *ctx;
};

static void on_message(void *ctx, struct blob *packed, uint8_t flags)
{
    const struct standby_link *link = ctx;
    StandbyMsg *msg = standby_msg__unpack(NULL, packed->size, packed->data);

    if (msg)
        link->ops.message(link->ctx, msg);
    wire_free(msg);
}

static void on_closed(void *ctx)
{
    const struct standby_link *link = ctx;

    link->ops.closed(link->ctx);
}

struct standby_link *standby_link_new(struct event_base *loop, struct channel channel,
                                      const struct standby_link_ops *ops, void *ctx)
{
    struct standby_link *link = xmalloc(sizeof *link);

    *link = (struct standby_link){
        msg_link_over(loop, channel, &(struct msg_link_ops){on_message, on_closed}, link), *ops, ctx};
    return link;
}

void standby_link_free(struct standby_link *link)
{
    if (link)
        msg_link_free(link->link);
    free(link);
}

void standby_link_send(struct standby_link *link, const StandbyMsg *msg)
{
    if (!link)
        return;
    msg_link_send(link->link, wire_pack(msg), 0);
}
