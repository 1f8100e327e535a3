/* What travels on a link: a fixed header, the nodes it is for, and data that relays never decode. */
#pragma once

#include <sys/types.h>

#include "lib/base/blob.h"
#include "lib/base/idset.h"

enum {
    FRAME_HEADER_SIZE = 32,
    FRAME_RANGE_SIZE = 8,
    FRAME_MAX_RANGES = 4096,
    FRAME_MAX_DATA = 260 << 10, /* 256 KiB of output and its envelope stay in one piece */
    FRAME_MAX_NODES = 1 << 20,
};

/* The head, where a node's number is expected. */
#define NODE_HEAD ID_NONE

/* docs/internals/protocol.md gives each one's fields. */
enum frame_type {
    FRAME_BEAT = 1,
    FRAME_UP,
    FRAME_DOWN,
    FRAME_ACK,
    FRAME_ATTACH,
    FRAME_RESUME,
    FRAME_RESET,
    FRAME_EXPEL,
    FRAME_END,
    FRAME_DIED,
    FRAME_LEASE,
};

enum {
    FRAME_MORE = 1,      /* the message goes on in the next piece */
    FRAME_CONTROL = 2,   /* a TreeMsg, or between node and supervisor a SupervisorMsg */
    FRAME_TCP_OK = 4,    /* the node that sends it can dial */
    FRAME_ACK_NOW = 8,   /* the sender waits for the acknowledgement */
    FRAME_BY_RELAY = 16, /* a relay has answered for the head, which is stopped */
    /* These two pass only between the processes of one host. */
    FRAME_BULK = 64,   /* msg_is_bulk() is true of the message */
    FRAME_ARENA = 128, /* the data is a struct arena_span, which the link replaces by its bytes */
};

struct frame {
    uint8_t type, flags;
    uint16_t range_count;
    uint32_t node, parent;
    uint64_t seq, ack;
    const uint8_t *ranges; /* as on the wire */
    const uint8_t *data;
    size_t size;
    struct blob *owner; /* holds `data`; NULL if that must be copied to be kept */
};

/* The size of the frame that `bytes` begin: 0 if its header is incomplete, -1 if it is malformed.
 * If that is no more than `size`, the frame is filled in and borrows the bytes. */
ssize_t frame_parse(const uint8_t *bytes, size_t size, struct frame *frame);
void frame_write_header(const struct frame *frame, uint8_t header[FRAME_HEADER_SIZE]);
/* All of it in one piece, as on the wire. */
struct blob *frame_pack(const struct frame *frame);

struct idrange frame_range(const struct frame *frame, size_t index);
void frame_write_range(struct idrange range, uint8_t bytes[FRAME_RANGE_SIZE]);
/* The data as a string. The caller frees it. */
char *frame_text(const struct frame *frame);
