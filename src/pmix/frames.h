/* The part of libpmix's protocol between client and server that the relay reads. It is what lets clients and
 * servers of different versions work together, and is the same from 2.1 to 6. */
#pragma once

#include "pmix/values.h"

/* The first value of a client's frame. */
enum command {
    COMMAND_JOB_DATA = 0,
    COMMAND_COMMIT = 2,
    COMMAND_FENCE = 3,
    COMMAND_GET = 4,
    COMMAND_FINALIZE = 5,
    COMMAND_CONNECT = 10,
    COMMAND_DISCONNECT = 11,
    COMMAND_NOTIFY = 12,
    COMMAND_WATCH_EVENTS = 13,
    COMMAND_JOB_CONTROL = 18,
    COMMAND_CONSTRUCT = 24,
    COMMAND_DESTRUCT = 28,
};

enum {
    TAG_EVENT = 0,
    TAG_RELAY = 99,          /* of a request that the relay adds, and whose reply it drops */
    TAG_FIRST_REQUEST = 100, /* a reply has the tag of its request */
    WELCOME_SIZE = 8,        /* the server's answer to a greeting: a status, then a number for the client */
};

/* It points into a buffer. */
struct frame {
    char *data;
    size_t size;
    uint32_t tag;
    pmix_data_buffer_t body;
};

/* False if the frame at `offset` is not whole yet. */
bool frame_at(const struct buf *input, size_t offset, struct frame *frame);
/* Adds a frame, and clears `body`. */
void frame_wrap(struct buf *out, uint32_t tag, struct buf *body);
/* Adds a frame that holds one value. */
void frame_write(struct buf *out, uint32_t tag, const void *value, pmix_data_type_t type);

/* A client's first message. */
struct greeting {
    size_t size;
    pmix_proc_t proc;
    size_t proc_start, proc_end;
    unsigned major; /* of its libpmix */
};

enum greeting_state {
    GREETING_PARTIAL,
    GREETING_WHOLE,
    GREETING_REFUSED, /* malformed, or from a tool */
};

enum greeting_state greeting_parse(const struct buf *input, struct greeting *greeting);
/* Adds the greeting `model`, as `proc` would have sent it. */
void greeting_write(struct buf *out, const struct buf *model, const pmix_proc_t *proc);
