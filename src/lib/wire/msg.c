#include "lib/wire/msg.h"

#include <assert.h>
#include <string.h>

#include "lib/base/mem.h"
#include "lib/wire/name_runs.h"

Msg msg_wrap(const ProtobufCMessage *body)
{
    const ProtobufCFieldDescriptor *field = msg__descriptor.fields;
    Msg msg = MSG__INIT;

    while (field->descriptor != body->descriptor) {
        field++;
        assert(field < msg__descriptor.fields + msg__descriptor.n_fields);
    }
    msg.body_case = field->id;
    msg.output = (Output *)body; /* every member of the union is a pointer to a message */
    return msg;
}

ProtobufCMessage *msg_body(const Msg *msg)
{
    return &msg->output->base;
}

struct blob *msg_pack_with(const ProtobufCMessage *body, struct blob *(*allocate)(size_t size))
{
    Msg msg = msg_wrap(body);
    struct blob *blob = allocate(msg__get_packed_size(&msg));

    msg__pack(&msg, blob->data);
    return blob;
}

struct blob *msg_pack(const ProtobufCMessage *body)
{
    return msg_pack_with(body, blob_new);
}

struct overlay {
    ProtobufCBuffer base;
    uint8_t *next;
};

static void overlay_append(ProtobufCBuffer *buffer, size_t size, const uint8_t *data)
{
    struct overlay *overlay = (struct overlay *)buffer;

    if (data != overlay->next)
        memcpy(overlay->next, data, size);
    overlay->next += size;
}

/* The data is Output's last field, so all else is packed before it. */
struct blob *msg_pack_around(const Output *output, struct blob *owner)
{
    Msg msg = msg_wrap(&output->base);
    size_t size = msg__get_packed_size(&msg), envelope = size - output->data.len;
    size_t offset = (uintptr_t)output->data.data - (uintptr_t)owner->data;

    if (offset < envelope || offset >= owner->size)
        return NULL;
    uint8_t *start = output->data.data - envelope;
    msg__pack_to_buffer(&msg, &(struct overlay){{overlay_append}, start}.base);
    return blob_part(owner, start, size);
}

/* Whether the field is in a oneof that does not hold it. */
static bool is_other_case(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF &&
           *(const uint32_t *)((const char *)message + field->quantifier_offset) != field->id;
}

/* protobuf-c lets an unknown field with the number 0 in, and then packs what it cannot unpack again. */
static bool has_field_zero(const ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    const char *base = (const char *)message;

    for (unsigned i = 0; i < message->n_unknown_fields; i++)
        if (message->unknown_fields[i].tag == 0)
            return true;
    for (unsigned number = 0; number < type->n_fields; number++) {
        const ProtobufCFieldDescriptor *field = &type->fields[number];

        if (field->type != PROTOBUF_C_TYPE_MESSAGE || is_other_case(message, field))
            continue;
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        ProtobufCMessage *const *items = repeated ? *(ProtobufCMessage * *const *)(base + field->offset)
                                                  : (ProtobufCMessage *const *)(base + field->offset);
        size_t count = repeated ? *(const size_t *)(base + field->quantifier_offset) : *items != NULL;

        for (size_t i = 0; i < count; i++)
            if (has_field_zero(items[i]))
                return true;
    }
    return false;
}

static bool has_bad_runs(const Msg *msg)
{
    const Start *start = msg->start;

    return msg->body_case == MSG__BODY_START && ((start->hosts && !name_runs_are_valid(start->hosts)) ||
                                                 (start->aliases && !name_runs_are_valid(start->aliases)));
}

Msg *msg_unpack(const uint8_t *data, size_t size)
{
    Msg *msg = size <= MSG_MAX_SIZE ? msg__unpack(NULL, size, data) : NULL;

    if (msg && (msg->body_case == MSG__BODY__NOT_SET || has_field_zero(&msg->base) || has_bad_runs(msg))) {
        wire_free(msg);
        return NULL;
    }
    return msg;
}

static bool read_varint(const uint8_t **at, const uint8_t *end, uint32_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 32 && *at < end; shift += 7) {
        uint8_t byte = *(*at)++;

        *value |= (uint32_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return shift < 28 || byte < 0x10;
    }
    return false;
}

Msg__BodyCase msg_type(const struct blob *packed)
{
    const uint8_t *at = packed->data;
    uint32_t tag;

    return read_varint(&at, packed->data + packed->size, &tag) ? tag >> 3 : MSG__BODY__NOT_SET;
}

bool msg_view_output(const uint8_t *data, size_t size, Output *output)
{
    enum {
        NUMBER = 0,
        BYTES = 2,
        DATA_FIELD = 7
    };
    const uint8_t *at = data, *end = data + size;
    uint32_t numbers[DATA_FIELD] = {0}, value;

    if (size == 0 || size > MSG_MAX_SIZE || *at++ != (MSG__BODY_OUTPUT << 3 | BYTES) ||
        !read_varint(&at, end, &value) || value != (size_t)(end - at))
        return false;
    for (int field = 1; field < DATA_FIELD; field++)
        if (at < end && *at == (field << 3 | NUMBER) && (at++, !read_varint(&at, end, &numbers[field])))
            return false;
    if (at == end || *at++ != (DATA_FIELD << 3 | BYTES) || !read_varint(&at, end, &value) ||
        value != (size_t)(end - at))
        return false;
    *output = (Output){
        WIRE(output),         .job = numbers[1],    .world = numbers[2],   .rank = numbers[3],
        .stream = numbers[4], .ending = numbers[5], .ordinal = numbers[6], .data = {value, (uint8_t *)at}};
    return true;
}

void *wire_new(const ProtobufCMessageDescriptor *type)
{
    void *message = xmalloc(type->sizeof_message);

    protobuf_c_message_init(type, message);
    return message;
}

struct blob *wire_pack(const void *message)
{
    struct blob *blob = blob_new(protobuf_c_message_get_packed_size(message));

    protobuf_c_message_pack(message, blob->data);
    return blob;
}

static size_t value_size(ProtobufCType type)
{
    switch (type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    default:
        return sizeof(uint32_t);
    }
}

/* Replaces what one value of a field points to with a copy. The result is as if it had been unpacked: a
 * string is never NULL, and an empty one is not allocated unless it is in a list or a oneof. */
static void copy_value(const ProtobufCFieldDescriptor *field, void *value)
{
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        const char *text = *(char **)value ? *(char **)value : "";
        bool is_default = !*text && field->label != PROTOBUF_C_LABEL_REPEATED &&
                          !(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF);

        *(const char **)value = is_default ? protobuf_c_empty_string : xstrdup(text);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        ProtobufCBinaryData *bytes = value;

        bytes->data = bytes->len ? xmemdup(bytes->data, bytes->len) : NULL;
    } else if (field->type == PROTOBUF_C_TYPE_MESSAGE && *(void **)value) {
        *(void **)value = wire_copy(*(void **)value);
    }
}

static void copy_list(const ProtobufCFieldDescriptor *field, char **items, size_t count)
{
    size_t size = value_size(field->type);

    *items = count ? xmemdup(*items, count * size) : NULL;
    for (size_t i = 0; i < count; i++)
        copy_value(field, *items + i * size);
}

/* Packing and unpacking would do the same, at several times the cost, and each job is copied many times. */
void *wire_copy(const void *message)
{
    const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)message)->descriptor;
    ProtobufCMessage *copy = xmemdup(message, type->sizeof_message);
    char *base = (char *)copy;

    for (unsigned number = 0; number < type->n_fields; number++) {
        const ProtobufCFieldDescriptor *field = &type->fields[number];

        if (field->label == PROTOBUF_C_LABEL_REPEATED)
            copy_list(field, (char **)(base + field->offset), *(size_t *)(base + field->quantifier_offset));
        else if (!is_other_case(copy, field))
            copy_value(field, base + field->offset);
    }
    if (copy->n_unknown_fields)
        copy->unknown_fields =
            xmemdup(copy->unknown_fields, copy->n_unknown_fields * sizeof *copy->unknown_fields);
    for (unsigned i = 0; i < copy->n_unknown_fields; i++)
        copy->unknown_fields[i].data = xmemdup(copy->unknown_fields[i].data, copy->unknown_fields[i].len);
    return copy;
}

void wire_free(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

void *wire_grow(void *items, size_t count, size_t item_size)
{
    size_t capacity = 4; /* realloc to the size that a block already has is cheap */

    while (capacity <= count)
        capacity *= 2;
    return xreallocarray(items, capacity, item_size);
}

void wire_set(char **field, const char *text)
{
    char *copy = xstrdup(text);

    if (*field != protobuf_c_empty_string)
        free(*field);
    *field = copy;
}
