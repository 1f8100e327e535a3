#include "supervisor/pmix/proxy/frames.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "supervisor/pmix/elf_deps.h"

/* In network order, except in a handshake. */
struct proxy_header {
    uint32_t client, tag, size;
#if SIZE_MAX > UINT32_MAX
    uint32_t padding;
#endif
};

enum {
    MAX_HANDSHAKE_SIZE = 65536,
    PLAIN_CLIENT = 0,
};

_Static_assert(sizeof(struct proxy_header) == PROXY_HEADER_SIZE, "the header has no hidden padding");

struct proxy_frame proxy_header_read(const char *header)
{
    struct proxy_header fields;

    memcpy(&fields, header, sizeof fields);
    return (struct proxy_frame){.tag = ntohl(fields.tag), .size = ntohl(fields.size)};
}

void proxy_header_write(char *header, const struct proxy_frame *frame)
{
    struct proxy_header fields = {.tag = htonl(frame->tag), .size = htonl(frame->size)};

    memcpy(header, &fields, sizeof fields);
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

enum handshake_state client_handshake_parse(const char *data, size_t size, struct client_handshake *handshake)
{
    struct proxy_header header;

    if (size < sizeof header)
        return HANDSHAKE_PARTIAL;
    memcpy(&header, data, sizeof header);
    if (header.size > MAX_HANDSHAKE_SIZE)
        return HANDSHAKE_REFUSED;
    struct cursor cursor = {data, sizeof header, sizeof header + header.size};
    if (size < cursor.size)
        return HANDSHAKE_PARTIAL;

    take_text(&cursor); /* the kind of credential */
    uint32_t credential_size = take_number(&cursor, 4);
    cursor.at += credential_size < cursor.size ? credential_size : cursor.size;
    uint32_t kind = take_number(&cursor, 1);
    handshake->size = cursor.size;
    const char *world = take_text(&cursor);
    handshake->proc = (pmix_proc_t){.rank = take_number(&cursor, 4)};
    snprintf(handshake->proc.nspace, sizeof handshake->proc.nspace, "%s", world);
    handshake->proc_end = cursor.at;
    const char *version = take_text(&cursor);
    handshake->version = libpmix_version_parse(version, strchr(version, 0));
    return kind == PLAIN_CLIENT && cursor.at <= cursor.size ? HANDSHAKE_WHOLE : HANDSHAKE_REFUSED;
}

void client_handshake_write(struct buf *out, const struct buf *model, const pmix_proc_t *proc)
{
    uint32_t credential[] = {geteuid(), getegid()};
    struct client_handshake parts = {0};
    struct proxy_header header;
    struct buf body = {0};

    client_handshake_parse(model->data, model->size, &parts);
    buf_add(&body, "native", sizeof "native");
    buf_add(&body, &(uint32_t){htonl(sizeof credential)}, sizeof(uint32_t));
    buf_add(&body, credential, sizeof credential);
    buf_add(&body, &(uint8_t){PLAIN_CLIENT}, 1);
    buf_add(&body, proc->nspace, strlen(proc->nspace) + 1);
    buf_add(&body, &(uint32_t){htonl(proc->rank)}, sizeof(uint32_t));
    buf_add(&body, model->data + parts.proc_end, parts.size - parts.proc_end);

    memcpy(&header, model->data, sizeof header);
    header.size = body.size;
    buf_add(out, &header, sizeof header);
    buf_add(out, body.data, body.size);
    buf_clear(&body);
}
