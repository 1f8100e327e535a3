/* The ranks' output: credit, the wait after the last exit, and the last lines of standard error. */
#include "supervisor/core/state.h"

enum {
    MIN_LINE_LIMIT = 32768,
    LINGER_MS = 1000, /* for a process outside the job that was handed a rank's stream, as ssh's master is */
    LINGER_STOPPED_MS = 100,
    LINGER_AGAIN_MS = 10,
    /* Far more than a pipe holds. A child that never stops writing would keep a slow reader busy for ever. */
    LINGER_BYTES = 16 << 20,
    TRACEBACK_BYTES = 16 << 10, /* of standard error are kept at least, to find an exception in */
    ERROR_BYTES = 2048,         /* of those go into a report */
    ERROR_LINES = 10,
};

struct stream_ref {
    struct local_world *world;
    struct local_rank *rank;
    int number;
    struct local_stream *stream;
};

static struct stream_ref stream_at(struct local_world *world, size_t index)
{
    struct local_rank *rank = &world->ranks[index / 2];

    return (struct stream_ref){world, rank, (int)(index % 2) + 1, &rank->streams[index % 2]};
}

static bool find_stream(const struct local_job *local, uint32_t world, uint32_t rank, int number,
                        struct stream_ref *out)
{
    out->rank = local_job_find(local, world, rank, &out->world);
    if (!out->rank || number < 1 || number > 2)
        return false;
    out->number = number;
    out->stream = &out->rank->streams[number - 1];
    return true;
}

static void emit(void *ctx, const char *data, size_t size, Output__Ending ending)
{
    const struct stream_ref *ref = ctx;
    const struct local_world *world = ref->world;
    Output output = {WIRE(output),
                     .job = world->job,
                     .world = world->id,
                     .rank = ref->rank->id,
                     .stream = ref->number,
                     .ending = ending,
                     .data = {size, (uint8_t *)data}};

    if (world->local->discarding)
        return;
    ref->stream->unpaid += size;
    world->local->ops->send(world->local->ctx, &output.base);
}

static msec_t linger_deadline(const struct stream_ref *ref)
{
    return ref->world->last_exit == MSEC_NEVER || ref->world->local->has_leftovers
               ? MSEC_NEVER
               : ref->stream->watched_since + ref->stream->linger;
}

static msec_t pause_deadline_of(const struct local_stream *stream)
{
    return stream->lines ? lines_deadline(stream->lines) : MSEC_NEVER;
}

static struct lines *lines_of(const struct stream_ref *ref)
{
    struct local_stream *stream = ref->stream;
    size_t limit = ref->world->window > MIN_LINE_LIMIT ? ref->world->window : MIN_LINE_LIMIT;

    if (!stream->lines) {
        stream->lines = xmalloc(sizeof *stream->lines);
        *stream->lines = (struct lines){.limit = limit, .terminal = stream->terminal};
        lines_resume(stream->lines, stream->watched_since);
    }
    return stream->lines;
}

/* Reads while there is credit, and lets the clocks run only then. */
static void review(const struct stream_ref *ref, msec_t now)
{
    struct local_world *world = ref->world;
    struct local_stream *stream = ref->stream;
    bool wanted = stream->open && world->announced && stream->unpaid < world->window - world->window / 4;

    if (wanted != stream->watched) {
        if (!wanted)
            stream->linger -= now - stream->watched_since;
        else if (stream->lines)
            lines_resume(stream->lines, now);
        stream->watched = wanted;
        stream->watched_since = now;
        world->local->ops->watch(world->local->ctx, world->id, ref->rank->id, ref->number, wanted);
    }
    if (wanted)
        local_job_wake_at(world->local, msec_min(pause_deadline_of(stream), linger_deadline(ref)));
}

static void close_stream(struct stream_ref *ref)
{
    if (ref->stream->lines)
        lines_close(ref->stream->lines, (struct line_sink){emit, ref});
    ref->stream->open = false;
    ref->world->open_streams--;
}

void local_job_open_streams(struct local_world *world, struct local_rank *rank, const bool terminal[2])
{
    for (int i = 0; i < 2; i++) {
        rank->streams[i].terminal = terminal[i];
        rank->streams[i].open = true;
    }
    world->open_streams += 2;
}

void local_job_watch_streams(struct local_world *world, msec_t now)
{
    for (size_t i = 0; i < 2 * world->count; i++) {
        struct stream_ref ref = stream_at(world, i);
        struct buf *log = &ref.stream->early_log;

        if (log->size)
            emit(&ref, log->data, log->size, OUTPUT__ENDING__WHOLE);
        buf_clear(log);
        review(&ref, now);
    }
}

void local_job_linger(struct local_world *world, bool briefly, msec_t now)
{
    for (size_t i = 0; i < 2 * world->count; i++) {
        struct stream_ref ref = stream_at(world, i);

        ref.stream->linger = briefly ? LINGER_STOPPED_MS : LINGER_MS;
        ref.stream->watched_since = now;
        review(&ref, now);
    }
}

static bool has_output(const struct stream_ref *ref)
{
    const struct local_job *local = ref->world->local;

    return local->ops->has_output(local->ctx, ref->world->id, ref->rank->id, ref->number);
}

void local_job_tick_streams(struct local_world *world, msec_t now)
{
    for (size_t i = 0; i < 2 * world->count; i++) {
        struct stream_ref ref = stream_at(world, i);
        struct local_stream *stream = ref.stream;

        if (!stream->watched)
            continue;
        if (now >= linger_deadline(&ref)) {
            if (has_output(&ref))
                stream->linger = now - stream->watched_since + LINGER_AGAIN_MS;
            else
                close_stream(&ref);
        } else if (now >= pause_deadline_of(stream)) {
            lines_pause(stream->lines, (struct line_sink){emit, &ref});
        }
        review(&ref, now);
    }
}

size_t local_job_output_room(const struct local_job *local, uint32_t world, uint32_t rank, int stream)
{
    struct stream_ref ref;

    return find_stream(local, world, rank, stream, &ref) && ref.stream->watched
               ? ref.world->window - ref.stream->unpaid
               : 0;
}

bool local_job_holds_output_back(const struct local_job *local)
{
    MAP_EACH (entry, &local->worlds) {
        struct local_world *world = entry->value;

        for (size_t i = 0; i < 2 * world->count; i++)
            if (stream_at(world, i).stream->open && !stream_at(world, i).stream->watched)
                return true;
    }
    return false;
}

const char *local_job_errors(const struct local_job *local, uint32_t world, uint32_t rank)
{
    struct stream_ref ref;

    return find_stream(local, world, rank, 2, &ref) ? buf_text(&ref.rank->errors) : "";
}

void local_job_output(struct local_job *local, uint32_t world, uint32_t rank, int stream,
                      struct stream_read read, msec_t now)
{
    struct stream_ref ref;
    size_t size = read.size;

    if (!find_stream(local, world, rank, stream, &ref) || !ref.stream->open)
        return;
    if (size)
        lines_add(lines_of(&ref), read, now, (struct line_sink){emit, &ref});
    if (stream == 2 && ref.rank->state == LOCAL_RANK_RUNNING)
        local_job_keep_errors(ref.rank, read.data, size);
    if (ref.world->last_exit != MSEC_NEVER && !local->has_leftovers)
        ref.stream->lingered += size;
    if (!size || (ref.stream->lingered > LINGER_BYTES && now - ref.world->last_exit >= LINGER_MS))
        close_stream(&ref);
    review(&ref, now);
    local_job_settle(ref.world, now);
}

void local_job_log(struct local_job *local, uint32_t world, uint32_t rank, int stream, const char *text,
                   msec_t now)
{
    struct stream_ref ref;
    size_t size = strlen(text);

    if (!find_stream(local, world, rank, stream, &ref) || !size)
        return;
    char *line = xasprintf("%s%s", text, text[size - 1] == '\n' ? "" : "\n");
    if (ref.world->announced) {
        emit(&ref, line, strlen(line), OUTPUT__ENDING__WHOLE);
        review(&ref, now);
    } else {
        buf_puts(&ref.stream->early_log, line);
    }
    free(line);
}

void local_job_take_credit(struct local_job *local, const Credit *credit, msec_t now)
{
    struct stream_ref ref;

    if (!find_stream(local, credit->world, credit->rank, (int)credit->stream, &ref))
        return;
    ref.stream->unpaid -= credit->bytes < ref.stream->unpaid ? credit->bytes : ref.stream->unpaid;
    review(&ref, now);
}

void local_job_discard_output(struct local_job *local, msec_t now)
{
    local->discarding = true;
    MAP_EACH (entry, &local->worlds) {
        struct local_world *world = entry->value;

        for (size_t i = 0; i < 2 * world->count; i++) {
            struct stream_ref ref = stream_at(world, i);

            ref.stream->unpaid = 0;
            review(&ref, now);
        }
    }
}

void local_job_keep_errors(struct local_rank *rank, const void *data, size_t size)
{
    size_t kept = size < TRACEBACK_BYTES ? size : TRACEBACK_BYTES;

    if (!size)
        return;
    /* Dropping moves the rest, so it is not done for each line. */
    if (kept < size || rank->errors.size + kept > TRACEBACK_BYTES + TRACEBACK_BYTES / 2)
        buf_drop(&rank->errors, rank->errors.size + kept - TRACEBACK_BYTES);
    buf_add(&rank->errors, (const char *)data + size - kept, kept);
}

ProtobufCBinaryData local_job_last_errors(const struct local_rank *rank)
{
    size_t size = rank->errors.size < ERROR_BYTES ? rank->errors.size : ERROR_BYTES, start = 0, lines = 0;
    const char *text = buf_text(&rank->errors) + rank->errors.size - size;

    for (size_t i = size ? size - 1 : 0; i-- && lines < ERROR_LINES;)
        if (text[i] == '\n') {
            start = i + 1;
            lines++;
        }
    if (lines < ERROR_LINES && size < ERROR_BYTES)
        start = 0; /* the first line is whole */
    return (ProtobufCBinaryData){size - start, (uint8_t *)text + start};
}
