#include "supervisor/pmix/proxy/messages.h"

static struct reader frame_reader(struct proxy_frame frame, uint32_t client_version)
{
    struct reader reader = reader_of(frame.body, frame.size);

    reader.fixed_width = packs_fixed_width(client_version);
    return reader;
}

static bool parse_name(struct reader *reader, struct client_request *request)
{
    return read_value(reader, &request->name, PMIX_STRING) && request->name;
}

static bool parse_procs(struct reader *reader, struct client_request *request)
{
    request->procs_start = reader_offset(reader);
    if (!read_count(reader, &request->listed))
        return false;
    pmix_proc_t *procs = xcalloc(request->listed, sizeof *procs);

    request->has_procs = read_values(reader, procs, request->listed, PMIX_PROC);
    if (request->has_procs)
        request->procs = from_pmix_procs(procs, request->listed);
    free(procs);
    return request->has_procs;
}

static bool parse_info(struct reader *reader, struct client_request *request)
{
    request->info_start = reader_offset(reader);
    bool whole = read_infos(reader, &request->info);

    request->info_end = reader_offset(reader);
    return whole;
}

static bool parse_get(struct reader *reader, struct client_request *request)
{
    if (!parse_name(reader, request) || !read_value(reader, &request->rank, PMIX_PROC_RANK) ||
        !parse_info(reader, request))
        return false;
    if (!reader_at_end(reader) && !read_value(reader, &request->key, PMIX_STRING)) {
        free(request->key);
        request->key = NULL;
    }
    return true;
}

/* A collective must be held even if a newer client has given it a directive that the server cannot unpack. */
static bool parse_collective(struct reader *reader, struct client_request *request)
{
    if (!parse_procs(reader, request))
        return false;
    parse_info(reader, request);
    return true;
}

static bool parse_codes(struct reader *reader, struct client_request *request)
{
    size_t count;

    if (!read_count(reader, &count))
        return false;
    request->codes.items = xcalloc(count, sizeof *request->codes.items);
    request->codes.count = request->codes.capacity = count;
    return read_values(reader, request->codes.items, count, PMIX_STATUS);
}

bool client_request_parse(struct proxy_frame frame, uint32_t client_version, struct client_request *request)
{
    struct reader reader = frame_reader(frame, client_version);
    uint8_t command;

    *request = (struct client_request){.frame = frame, .version = client_version};
    if (frame.tag < TAG_FIRST_REQUEST || !read_value(&reader, &command, PMIX_COMMAND))
        return false;
    request->command = command;
    switch (request->command) {
    case COMMAND_JOB_DATA:
    case COMMAND_COMMIT:
    case COMMAND_FINALIZE:
        return true;
    case COMMAND_GET:
        return parse_get(&reader, request);
    case COMMAND_RESOLVE_PEERS:
        return read_value(&reader, &request->host, PMIX_STRING) && request->host &&
               parse_name(&reader, request);
    case COMMAND_RESOLVE_NODES:
        return parse_name(&reader, request);
    case COMMAND_FENCE:
    case COMMAND_CONNECT:
    case COMMAND_DISCONNECT:
        return parse_collective(&reader, request);
    case COMMAND_CONSTRUCT:
    case COMMAND_DESTRUCT:
        if (!parse_name(&reader, request))
            return false;
        if (command == COMMAND_CONSTRUCT || client_version >= LIBPMIX_VERSION(5, 0, 0))
            return parse_collective(&reader, request);
        request->procs_start = reader_offset(&reader);
        return parse_info(&reader, request);
    case COMMAND_WATCH_EVENTS:
        return parse_codes(&reader, request);
    case COMMAND_JOB_CONTROL:
        return parse_procs(&reader, request) && parse_info(&reader, request);
    }
    return false;
}

void client_request_clear(struct client_request *request)
{
    free(request->name);
    free(request->key);
    free(request->host);
    procs_clear(&request->procs);
    infos_clear(&request->info);
    VEC_CLEAR(&request->codes);
}

/* Adds the body with a counted list in place of the bytes from `start` to `end`. */
static void splice_list(const struct client_request *request, size_t start, size_t end, const void *items,
                        size_t count, pmix_data_type_t type, struct buf *body)
{
    struct proxy_frame frame = request->frame;

    buf_add(body, frame.body, start);
    write_client_values(request->version, body, &count, 1, PMIX_SIZE);
    write_client_values(request->version, body, items, count, type);
    buf_add(body, frame.body + end, frame.size - end);
}

void client_request_with_members(const struct client_request *request, const struct procs *members,
                                 struct buf *body)
{
    size_t count;
    pmix_proc_t *procs = to_pmix_procs(members->items, members->count, &count);

    splice_list(request, request->procs_start, request->info_start, procs, count, PMIX_PROC, body);
    free(procs);
}

void client_request_with_info(const struct client_request *request, const pmix_info_t *extra,
                              struct buf *body)
{
    struct infos borrowed = {0};

    VEC_EACH (info, &request->info)
        VEC_PUSH(&borrowed, *info);
    VEC_PUSH(&borrowed, *extra);
    splice_list(request, request->info_start, request->info_end, borrowed.items, borrowed.count, PMIX_INFO,
                body);
    VEC_CLEAR(&borrowed);
}

void client_request_hide_key(struct buf *body, const char *key)
{
    char *found = memmem(buf_text(body), body->size, key, strlen(key) + 1);

    if (found)
        *found = '_';
}

pmix_status_t reply_status(struct proxy_frame frame, uint32_t client_version)
{
    struct reader reader = frame_reader(frame, client_version);
    pmix_status_t status;

    return read_value(&reader, &status, PMIX_STATUS) ? status : PMIX_ERROR;
}

bool reply_has_job_data(struct proxy_frame frame, uint32_t client_version)
{
    struct reader reader = frame_reader(frame, client_version);
    pmix_byte_object_t first = {0};
    pmix_status_t status;
    bool has = read_value(&reader, &status, PMIX_STATUS) && status == PMIX_SUCCESS &&
               read_value(&reader, &first, PMIX_BYTE_OBJECT) && !reader_at_end(&reader);

    free(first.bytes);
    return has;
}

bool reply_changes_packing(struct proxy_frame frame, uint32_t client_version)
{
    struct reader reader = frame_reader(frame, client_version);
    pmix_status_t status;

    /* A count of 1 follows, which begins with a zero byte only if it has its full width. */
    return reader.fixed_width && read_value(&reader, &status, PMIX_STATUS) && !reader_at_end(&reader) &&
           *reader.bytes.unpack_ptr != 0;
}

bool server_event_parse(struct proxy_frame frame, uint32_t client_version, struct server_event *event)
{
    struct reader reader = frame_reader(frame, client_version);
    struct infos info = {0};
    uint8_t command;

    *event = (struct server_event){0};
    bool whole = read_value(&reader, &command, PMIX_COMMAND) &&
                 read_value(&reader, &event->code, PMIX_STATUS) &&
                 read_value(&reader, &event->source, PMIX_PROC) && read_infos(&reader, &info);
    event->by_code_only = info_number(info_find(info.items, info.count, PMIX_EVENT_NON_DEFAULT), 0);
    event->hash = hash_bytes(frame.body, reader_offset(&reader));
    event->is_replay = whole && !read_value(&reader, &event->range, PMIX_DATA_RANGE);
    infos_clear(&info);
    return whole;
}
