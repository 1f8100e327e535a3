/* Connects to one of several doors, trying all the addresses of each at once. */
#pragma once

#include "net/link.h"
#include "tree.pb-c.h"

struct dialer;

/* One of them answers each dialer_start() that is not replaced, from the event loop. */
struct dialer_ops {
    /* Takes the channel. */
    void (*connected)(void *ctx, struct channel channel);
    /* `head_refused`: nothing listens at the head's door, as far as a refusal can show. */
    void (*failed)(void *ctx, bool head_refused, const char *why);
};

struct dialer *dialer_new(struct event_base *loop, struct tls_context *tls, const struct dialer_ops *ops,
                          void *ctx);
void dialer_free(struct dialer *dialer);
/* Replaces any dial in progress; with no doors it only stops. The next door is tried when the last has
 * failed, or, if the dial is `urgent`, when it has had a moment's lead. */
void dialer_start(struct dialer *dialer, Door *const *doors, size_t count, bool urgent);
