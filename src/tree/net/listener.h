/* Takes TLS connections from the nodes below. Whoever lacks the key is sent nothing but TLS's refusal, and
 * cannot hold more than a fixed number of connections, for more than a few seconds. */
#pragma once

#include "lib/link/link.h"
#include "tree.pb-c.h"

struct listener;

/* Takes the channel. */
typedef void listener_fn(void *ctx, struct channel channel);

/* Listens on every address, on a port in the pool's range. If it cannot, it says why in `err`, and its
 * description has no address. */
struct listener *listener_new(struct event_base *loop, struct tls_context *tls, uint32_t node,
                              const PoolSpec *pool, listener_fn *accepted, void *ctx, struct error *err);
void listener_free(struct listener *listener);
/* If not, errno is still that of listener_new(). */
bool listener_is_open(const struct listener *listener);
Listener *listener_description(struct listener *listener);
