/* The framing of libpmix's private protocol between client and server, and the handshake that comes before.
 * No I/O, and no use of libpmix. */
#pragma once

#include <pmix_common.h>

#include "lib/base/buf.h"

enum {
    PROXY_HEADER_SIZE = sizeof(size_t) > 4 ? 16 : 12,
    HANDSHAKE_REPLY_SIZE = 8, /* a status, then a number for the client */
};

enum {
    TAG_EVENT = 0,
    TAG_PROXY = 99,          /* of a request that the proxy adds, and whose reply it drops */
    TAG_FIRST_REQUEST = 100, /* a reply has the tag of its request */
};

/* It borrows its body. */
struct proxy_frame {
    uint32_t tag;
    const char *body;
    size_t size;
};

/* Reads PROXY_HEADER_SIZE bytes. The body, which follows them, is left NULL. */
struct proxy_frame proxy_header_read(const char *header);
void proxy_header_write(char *header, const struct proxy_frame *frame);

static inline struct proxy_frame frame_of(uint32_t tag, const struct buf *body)
{
    return (struct proxy_frame){tag, buf_text(body), body->size};
}

/* A client's first message. */
struct client_handshake {
    size_t size;
    pmix_proc_t proc;
    size_t proc_end;
    uint32_t version; /* of its libpmix, as LIBPMIX_VERSION() gives it; 0 if it names none */
};

enum handshake_state {
    HANDSHAKE_PARTIAL,
    HANDSHAKE_WHOLE,
    HANDSHAKE_REFUSED, /* malformed, or from a tool */
};

enum handshake_state client_handshake_parse(const char *data, size_t size,
                                            struct client_handshake *handshake);
/* Adds the whole handshake `model`, as `proc` would have sent it, with this process's user and group for a
 * credential. The client's own proves nothing, and in a user namespace has other ids: see port.h. */
void client_handshake_write(struct buf *out, const struct buf *model, const pmix_proc_t *proc);
