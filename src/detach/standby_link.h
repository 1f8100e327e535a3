/* A msg_link that carries StandbyMsg. */
#pragma once

#include "detach.pb-c.h"
#include "lib/link/msg_link.h"
#include "lib/wire/msg.h"

/* A message on the stack: STANDBY_MSG(NOTICE, .notice = text). */
#define STANDBY_MSG(kind, ...) \
    (&(StandbyMsg){WIRE(standby_msg), .body_case = STANDBY_MSG__BODY_##kind, __VA_ARGS__})

struct standby_link;

/* Called from the event loop. Either may free the link. */
struct standby_link_ops {
    void (*message)(void *ctx, const StandbyMsg *msg);
    void (*closed)(void *ctx);
};

/* Takes the channel. */
struct standby_link *standby_link_new(struct event_base *loop, struct channel channel,
                                      const struct standby_link_ops *ops, void *ctx);
void standby_link_free(struct standby_link *link);
/* Does nothing if `link` is NULL. */
void standby_link_send(struct standby_link *link, const StandbyMsg *msg);
