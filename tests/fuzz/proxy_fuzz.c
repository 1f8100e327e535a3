/* Reads the input as a handshake, and as the body of each kind of frame that the PMIx proxy looks into.
 *
 * libpmix's own unpacking is not under test, so a simple one stands in: a number is one byte, a text ends
 * with a NUL, a process is a text and a rank, and an info is a key and a number. */
#include <assert.h>
#include <stdio.h>

#include "fuzz.h"
#include "supervisor/pmix/proxy/messages.h"

static bool take_number(pmix_data_buffer_t *reader, void *value, size_t size)
{
    if (reader->unpack_ptr == reader->pack_ptr)
        return false;
    int8_t number = (int8_t)*reader->unpack_ptr++; /* signed, so that special ranks and huge counts occur */

    if (size == 1)
        *(int8_t *)value = number;
    else if (size == 4)
        memcpy(value, &(int32_t){number}, size);
    else
        memcpy(value, &(int64_t){number}, size);
    return true;
}

static bool take_text(pmix_data_buffer_t *reader, char *text, size_t capacity)
{
    char *end = memchr(reader->unpack_ptr, 0, reader->pack_ptr - reader->unpack_ptr);

    if (!end)
        return false;
    snprintf(text, capacity, "%s", reader->unpack_ptr);
    reader->unpack_ptr = end + 1;
    return true;
}

static bool take(pmix_data_buffer_t *reader, void *values, size_t i, pmix_data_type_t type)
{
    char text[PMIX_MAX_KEYLEN];

    if (type == PMIX_PROC) {
        pmix_proc_t *proc = (pmix_proc_t *)values + i;

        return take_text(reader, proc->nspace, sizeof proc->nspace) && take_number(reader, &proc->rank, 4);
    }
    if (type == PMIX_INFO) {
        pmix_info_t *info = (pmix_info_t *)values + i;

        info->value.type = PMIX_INT32;
        return take_text(reader, info->key, sizeof info->key) && take_number(reader, &info->value.data, 4);
    }
    if (type == PMIX_STRING || type == PMIX_BYTE_OBJECT) {
        if (!take_text(reader, text, sizeof text))
            return false;
        *(char **)values = *text ? xstrdup(text) : NULL;
        return true;
    }
    size_t size = type == PMIX_SIZE ? sizeof(size_t) : type == PMIX_STATUS || type == PMIX_PROC_RANK ? 4 : 1;
    return take_number(reader, (char *)values + i * size, size);
}

static pmix_status_t unpack(const pmix_proc_t *peer, pmix_data_buffer_t *reader, void *values, int32_t *count,
                            pmix_data_type_t type)
{
    for (int32_t i = 0; i < *count; i++)
        if (!take(reader, values, i, type))
            return PMIX_ERR_UNPACK_FAILURE;
    return PMIX_SUCCESS;
}

static pmix_status_t pack_nothing(const pmix_proc_t *peer, pmix_data_buffer_t *writer, void *values,
                                  int32_t count, pmix_data_type_t type)
{
    return PMIX_SUCCESS;
}

static void destruct(pmix_value_t *value)
{
    if (value->type == PMIX_STRING || value->type == PMIX_PROC)
        free(value->data.ptr);
}

static void try_handshake(const char *data, size_t size)
{
    struct client_handshake first, second;
    struct buf model = {0}, copy = {0};

    if (client_handshake_parse(data, size, &first) != HANDSHAKE_WHOLE)
        return;
    assert(first.size <= size);
    buf_add(&model, data, first.size);
    client_handshake_write(&copy, &model, &(pmix_proc_t){"", 7});
    assert(client_handshake_parse(copy.data, copy.size, &second) == HANDSHAKE_WHOLE);
    assert(second.size == copy.size && second.proc.rank == 7 && second.version == first.version);
    buf_clear(&model);
    buf_clear(&copy);
}

static void try_request(struct proxy_frame frame, uint32_t version)
{
    struct client_request request;
    struct buf body = {0};

    if (client_request_parse(frame, version, &request)) {
        if (request.command == COMMAND_GET)
            client_request_with_info(&request, &(pmix_info_t){.key = "extra"}, &body);
        else
            client_request_with_members(&request, &request.procs, &body);
        assert(body.size <= frame.size || packs_fixed_width(version)); /* the stand-in packs nothing */
        client_request_hide_key(&body, PMIX_TIMEOUT);
    }
    client_request_clear(&request);
    buf_clear(&body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct proxy_frame frame = {TAG_FIRST_REQUEST, (const char *)data, size};
    struct server_event event;

    libpmix = (struct libpmix){.Data_unpack = unpack, .Data_pack = pack_nothing, .Value_destruct = destruct};
    try_handshake(frame.body, size);
    for (uint32_t major = 3; major <= 5; major++) {
        uint32_t version = LIBPMIX_VERSION(major, 2, 0);

        try_request(frame, version);
        server_event_parse(frame, version, &event);
        reply_has_job_data(frame, version);
        reply_changes_packing(frame, version);
    }
    return 0;
}
