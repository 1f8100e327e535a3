#include "pmix/frames.h"

#include <arpa/inet.h>

/* In network order, except in a greeting. */
struct header {
    uint32_t client, tag, size;
#if SIZE_MAX > UINT32_MAX
    uint32_t padding;
#endif
};

enum {
    MAX_GREETING_SIZE = 65536,
    PLAIN_CLIENT = 0,
};

bool frame_at(const struct buf *input, size_t offset, struct frame *frame)
{
    struct header header;

    if (input->size - offset < sizeof header)
        return false;
    char *data = input->data + offset;
    memcpy(&header, data, sizeof header);
    size_t size = ntohl(header.size);
    if (input->size - offset - sizeof header < size)
        return false;
    *frame =
        (struct frame){data, sizeof header + size, ntohl(header.tag), reader_of(data + sizeof header, size)};
    return true;
}

void frame_wrap(struct buf *out, uint32_t tag, struct buf *body)
{
    buf_add(out, &(struct header){.tag = htonl(tag), .size = htonl(body->size)}, sizeof(struct header));
    buf_add(out, body->data, body->size);
    buf_clear(body);
}

void frame_write(struct buf *out, uint32_t tag, const void *value, pmix_data_type_t type)
{
    struct buf body = {0};

    write_values(&body, value, 1, type);
    frame_wrap(out, tag, &body);
}

/* Reading past the end gives zeros and empty texts, and leaves `at` beyond `size`. */
struct cursor {
    const char *data;
    size_t at, size;
};

static const char *take_text(struct cursor *cursor)
{
    bool whole = cursor->at < cursor->size && memchr(cursor->data + cursor->at, 0, cursor->size - cursor->at);
    const char *text = whole ? cursor->data + cursor->at : "";

    cursor->at += whole ? strlen(text) + 1 : cursor->size;
    return text;
}

static uint32_t take_number(struct cursor *cursor, size_t bytes)
{
    uint32_t number = 0;

    for (size_t i = 0; i < bytes; i++, cursor->at++)
        number = number << 8 | (cursor->at < cursor->size ? (uint8_t)cursor->data[cursor->at] : 0);
    return number;
}

enum greeting_state greeting_parse(const struct buf *input, struct greeting *greeting)
{
    struct header header;

    if (input->size < sizeof header)
        return GREETING_PARTIAL;
    memcpy(&header, input->data, sizeof header);
    if (header.size > MAX_GREETING_SIZE)
        return GREETING_REFUSED;
    struct cursor cursor = {input->data, sizeof header, sizeof header + header.size};
    if (input->size < cursor.size)
        return GREETING_PARTIAL;

    take_text(&cursor); /* the kind of credential */
    uint32_t credential_size = take_number(&cursor, 4);
    cursor.at += credential_size < cursor.size ? credential_size : cursor.size;
    uint32_t kind = take_number(&cursor, 1);
    greeting->size = cursor.size;
    greeting->proc_start = cursor.at;
    const char *world = take_text(&cursor);
    greeting->proc = to_pmix_proc(world, take_number(&cursor, 4));
    greeting->proc_end = cursor.at;
    greeting->major = strtoul(take_text(&cursor), NULL, 10);
    return kind == PLAIN_CLIENT && cursor.at <= cursor.size ? GREETING_WHOLE : GREETING_REFUSED;
}

void greeting_write(struct buf *out, const struct buf *model, const pmix_proc_t *proc)
{
    size_t name_size = strlen(proc->nspace) + 1;
    uint32_t rank = htonl(proc->rank);
    struct greeting parts = {0};
    struct header header;

    greeting_parse(model, &parts);
    memcpy(&header, model->data, sizeof header);
    header.size += name_size + sizeof rank - (parts.proc_end - parts.proc_start);
    buf_add(out, &header, sizeof header);
    buf_add(out, model->data + sizeof header, parts.proc_start - sizeof header);
    buf_add(out, proc->nspace, name_size);
    buf_add(out, &rank, sizeof rank);
    buf_add(out, model->data + parts.proc_end, parts.size - parts.proc_end);
}
