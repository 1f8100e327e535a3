/* Turns a connected socket into a TLS channel, within a time limit. */
#pragma once

#include "lib/link/link.h"

struct handshake;

/* Takes the channel, which is NULL on failure. Free the handshake, unless it is overdue. */
typedef void handshake_fn(void *ctx, struct handshake *handshake, const struct channel *channel);

/* Takes the socket, even on failure. The other arguments are as for tls_new(). */
struct handshake *handshake_new(struct event_base *loop, struct tls_context *context, int fd,
                                uint32_t listener, bool accepting, handshake_fn *done, void *ctx,
                                struct error *err);
void handshake_free(struct handshake *handshake);
/* Whether it has failed only by the time limit. If it is kept, it goes on without one. */
bool handshake_is_overdue(const struct handshake *handshake);
/* Whether it has failed because the peer has another key. */
bool handshake_was_refused(const struct handshake *handshake);
/* Its socket, for as long as it has not succeeded. */
int handshake_socket(const struct handshake *handshake);
