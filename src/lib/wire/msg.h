/* Messages, as generated from the .proto files here, and their encoding.
 *
 * To send, build the body on the stack; it may borrow what it points to:
 *     sink_send(up, &(Drained){WIRE(drained), .world = id}.base);
 * To receive, switch on `msg->body_case`. In what was unpacked or copied, an absent string is "" and an
 * absent message is NULL. */
#pragma once

#include <stdbool.h>

#include "lib/base/blob.h"
#include "msg.pb-c.h"

#define WIRE(type) .base = PROTOBUF_C_MESSAGE_INIT(&type##__descriptor)

/* No message is larger. */
enum {
    MSG_MAX_SIZE = 1 << 30
};

/* Where messages go. `send` borrows the body, and never calls back into the sender. */
struct sink {
    void (*send)(void *ctx, const ProtobufCMessage *body);
    void *ctx;
};

static inline void sink_send(struct sink sink, const ProtobufCMessage *body)
{
    sink.send(sink.ctx, body);
}

/* An envelope that borrows `body`. */
Msg msg_wrap(const ProtobufCMessage *body);
/* What is in an envelope. */
ProtobufCMessage *msg_body(const Msg *msg);
/* Whether it belongs to the ranks' output, which a node's other messages may overtake. */
static inline bool msg_is_bulk(const ProtobufCMessage *body)
{
    return body->descriptor == &output__descriptor || body->descriptor == &drained__descriptor;
}

struct blob *msg_pack(const ProtobufCMessage *body);
/* The same, with `allocate` in the place of blob_new(). */
struct blob *msg_pack_with(const ProtobufCMessage *body, struct blob *(*allocate)(size_t size));
/* Writes the envelope over the bytes of `owner` that precede the output's data, which is then not copied.
 * NULL unless the data lies in `owner` with room before it. */
struct blob *msg_pack_around(const Output *output, struct blob *owner);
/* The kind of a packed message, without unpacking it. */
Msg__BodyCase msg_type(const struct blob *packed);
/* NULL if the bytes are no message. Free it with wire_free(). */
Msg *msg_unpack(const uint8_t *data, size_t size);
/* Reads an Output as msg_pack() writes it, without copying its bytes. False for anything else. */
bool msg_view_output(const uint8_t *data, size_t size, Output *output);

/* A zeroed message of any type on the heap. Whatever it points to must be its own, from malloc. */
void *wire_new(const ProtobufCMessageDescriptor *type);
/* The bytes of a message of any type, with no envelope. */
struct blob *wire_pack(const void *message);
/* A deep copy of a message of any type. */
void *wire_copy(const void *message);
void wire_free(void *message);

/* Appends to a repeated field of a message on the heap: WIRE_APPEND(spec, apps, app). */
#define WIRE_APPEND(message, field, ...)                                                              \
    do {                                                                                              \
        (message)->field =                                                                            \
            wire_grow((message)->field, (message)->n_##field, sizeof(__typeof__(*(message)->field))); \
        (message)->field[(message)->n_##field] = (__VA_ARGS__);                                       \
        (message)->n_##field++;                                                                       \
    } while (0)
void *wire_grow(void *items, size_t count, size_t item_size);
/* Replaces a string field of a message on the heap with a copy of `text`. */
void wire_set(char **field, const char *text);
