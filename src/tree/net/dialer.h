/* Connects to one of several doors, trying all the addresses of each at once. */
#pragma once

#include "lib/link/link.h"
#include "tree.pb-c.h"

struct dialer;

/* Called from the event loop. `connected` or `failed` answers each dialer_start() that is not replaced. A
 * call that is on hold outlasts its dial, so `connected` may still come after `failed`. */
struct dialer_ops {
    /* Takes the channel. */
    void (*connected)(void *ctx, struct channel channel);
    /* `head_refused`: nothing listens at the head's door, as far as a refusal can show. */
    void (*failed)(void *ctx, bool head_refused, const char *why);
    void (*probe_heard)(void *ctx);
};

struct dialer *dialer_new(struct event_base *loop, struct tls_context *tls, const struct dialer_ops *ops,
                          void *ctx);
void dialer_free(struct dialer *dialer);
/* Replaces any dial in progress; with no doors it only stops, and hangs up on hold too. The next door is
 * tried when the last has failed, or, if the dial is `urgent`, when it has had a moment's lead. */
void dialer_start(struct dialer *dialer, Listener *const *listeners, size_t count, bool urgent);
/* Finds out, without TLS, whether a connection gets through. Only success is told. A dial replaces it. */
void dialer_probe(struct dialer *dialer, Listener *listener);
/* Whether the head's host has taken a call that the head has yet to answer, as when it is stopped. */
bool dialer_is_on_hold(const struct dialer *dialer);
/* How long ago the head's host last confirmed a call that had by then been on hold for more than `least`.
 * MSEC_NEVER if there is no such call. */
msec_t dialer_hold_confirmed(const struct dialer *dialer, msec_t least);
