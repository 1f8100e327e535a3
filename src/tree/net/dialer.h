/* Connects to one of several listeners, trying all the addresses of each at once. */
#pragma once

#include "lib/link/link.h"
#include "tree.pb-c.h"

struct dialer;

/* Called from the event loop. `connected` or `failed` answers each dialer_start() that is not replaced. A
 * connection that is on hold (see below) outlasts its dial, so `connected` may still come after `failed`. */
struct dialer_ops {
    /* Takes the channel. */
    void (*connected)(void *ctx, struct channel channel);
    /* `head_refused`: nothing listens on the head's port, as far as a refusal can show. */
    void (*failed)(void *ctx, bool head_refused, const char *why);
    void (*probe_heard)(void *ctx);
};

struct dialer *dialer_new(struct event_base *loop, struct tls_context *tls, const struct dialer_ops *ops,
                          void *ctx);
void dialer_free(struct dialer *dialer);
/* Replaces any dial in progress; with no listeners it only stops, and closes what is on hold. The next
 * listener is tried when the last has failed, or, if the dial is `urgent`, after a short delay. */
void dialer_start(struct dialer *dialer, Listener *const *listeners, size_t count, bool urgent);
/* Finds out, without TLS, whether a connection gets through. Only success is reported. A dial replaces it. */
void dialer_probe(struct dialer *dialer, Listener *listener);
/* Whether a connection is "on hold": the head's kernel has accepted it, but the head has not answered, as
 * when it is stopped. */
bool dialer_is_on_hold(const struct dialer *dialer);
/* How long ago the head's kernel last answered a keepalive probe on a connection that had by then been on
 * hold for more than `least`. MSEC_NEVER if there is no such connection. */
msec_t dialer_hold_confirmed(const struct dialer *dialer, msec_t least);
