/* TLS 1.3 between holders of one launch's key. OpenSSL is loaded when the first connection needs it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "lib/base/error.h"

enum {
    TLS_KEY_SIZE = 32
};

/* Makes a key of a secret that the user has chosen. False if OpenSSL cannot be had. */
bool tls_derive_key(const char *text, uint8_t key[TLS_KEY_SIZE], struct error *err);

struct tls_context;

struct tls_context *tls_context_new(const uint8_t key[TLS_KEY_SIZE]);
/* For the handshakes that are yet to come. */
void tls_context_set_key(struct tls_context *context, const uint8_t key[TLS_KEY_SIZE]);
/* After every connection that was made from it. */
void tls_context_free(struct tls_context *context);

struct tls;

/* Over a non-blocking socket, which stays the caller's. Both ends name the node that listens, so that an
 * address that leads to another node of the same launch fails. NULL if OpenSSL cannot be had. */
struct tls *tls_new(struct tls_context *context, int fd, uint32_t listener, bool accepting,
                    struct error *err);
void tls_free(struct tls *tls);

enum tls_progress {
    TLS_DONE,
    TLS_WANTS_READ,
    TLS_WANTS_WRITE,
    TLS_FAILED,
    TLS_REFUSED, /* the peer speaks TLS, and has said no */
};

enum tls_progress tls_handshake(struct tls *tls);

/* As read(2) and write(2). A write that gave EAGAIN must be repeated with no fewer of the same bytes. */
ssize_t tls_read(struct tls *tls, void *data, size_t size);
ssize_t tls_write(struct tls *tls, const void *data, size_t size);
/* Writes are gathered until this. -1 with errno if some are still held. */
int tls_flush(struct tls *tls);
/* Whether bytes have been read from the socket that tls_read() has not given yet. */
bool tls_has_pending(const struct tls *tls);
