/* The ranks' output: credit, the wait after the last exit, and the last lines of standard error. */
#include "supervisor/core/state.h"

enum {
    MIN_LINE_LIMIT = 32768,
    LINGER = 1000, /* for a process outside the job that was handed a rank's stream, as ssh's master is */
    LINGER_STOPPED = 100,
    LINGER_AGAIN = 10,
    /* Far more than a pipe holds. A child that never stops writing would keep a slow reader busy for ever. */
    LINGER_BYTES = 16 << 20,
    ERROR_BYTES = 2048,
    ERROR_LINES = 10,
};

struct outlet {
    struct node_world *world;
    struct node_rank *rank;
    int number;
    struct node_stream *stream;
};

static struct outlet outlet_at(struct node_world *world, size_t index)
{
    struct node_rank *rank = &world->ranks[index / 2];

    return (struct outlet){world, rank, (int)(index % 2) + 1, &rank->streams[index % 2]};
}

static bool find_outlet(const struct node *node, uint32_t world, uint32_t rank, int number,
                        struct outlet *out)
{
    out->rank = node_find(node, world, rank, &out->world);
    if (!out->rank || number < 1 || number > 2)
        return false;
    out->number = number;
    out->stream = &out->rank->streams[number - 1];
    return true;
}

static void emit(void *ctx, const char *data, size_t size, Output__Ending ending)
{
    const struct outlet *outlet = ctx;
    const struct node_world *world = outlet->world;
    Output output = {WIRE(output),
                     .job = world->job,
                     .world = world->id,
                     .rank = outlet->rank->id,
                     .stream = outlet->number,
                     .ending = ending,
                     .data = {size, (uint8_t *)data}};

    if (world->node->discarding)
        return;
    outlet->stream->unpaid += size;
    world->node->ops->send(world->node->ctx, &output.base);
}

static msec_t linger_deadline(const struct outlet *outlet)
{
    return outlet->world->last_exit == MSEC_NEVER || outlet->world->node->has_leftovers
               ? MSEC_NEVER
               : outlet->stream->watched_since + outlet->stream->linger;
}

/* Reads while there is credit, and lets the clocks run only then. */
static void review(const struct outlet *outlet, msec_t now)
{
    struct node_world *world = outlet->world;
    struct node_stream *stream = outlet->stream;
    bool wanted = stream->open && world->announced && stream->unpaid < world->window - world->window / 4;

    if (wanted != stream->watched) {
        if (wanted)
            lines_resume(&stream->lines, now);
        else
            stream->linger -= now - stream->watched_since;
        stream->watched = wanted;
        stream->watched_since = now;
        world->node->ops->watch(world->node->ctx, world->id, outlet->rank->id, outlet->number, wanted);
    }
    if (wanted)
        node_wake_at(world->node, msec_min(lines_deadline(&stream->lines), linger_deadline(outlet)));
}

static void close_stream(struct outlet *outlet)
{
    lines_close(&outlet->stream->lines, (struct line_sink){emit, outlet});
    outlet->stream->open = false;
    outlet->world->open_streams--;
}

void node_open_streams(struct node_world *world, struct node_rank *rank, const bool terminal[2])
{
    size_t limit = world->window > MIN_LINE_LIMIT ? world->window : MIN_LINE_LIMIT;

    for (int i = 0; i < 2; i++) {
        rank->streams[i].lines = (struct lines){.limit = limit, .terminal = terminal[i]};
        rank->streams[i].open = true;
    }
    world->open_streams += 2;
}

void node_watch_streams(struct node_world *world, msec_t now)
{
    for (size_t i = 0; i < 2 * world->count; i++) {
        struct outlet outlet = outlet_at(world, i);
        struct buf *log = &outlet.stream->early_log;

        if (log->size)
            emit(&outlet, log->data, log->size, OUTPUT__ENDING__WHOLE);
        buf_clear(log);
        review(&outlet, now);
    }
}

void node_linger(struct node_world *world, bool briefly, msec_t now)
{
    for (size_t i = 0; i < 2 * world->count; i++) {
        struct outlet outlet = outlet_at(world, i);

        outlet.stream->linger = briefly ? LINGER_STOPPED : LINGER;
        outlet.stream->watched_since = now;
        review(&outlet, now);
    }
}

static bool has_output(const struct outlet *outlet)
{
    const struct node *node = outlet->world->node;

    return node->ops->has_output(node->ctx, outlet->world->id, outlet->rank->id, outlet->number);
}

void node_tick_streams(struct node_world *world, msec_t now)
{
    for (size_t i = 0; i < 2 * world->count; i++) {
        struct outlet outlet = outlet_at(world, i);
        struct node_stream *stream = outlet.stream;

        if (!stream->watched)
            continue;
        if (now >= linger_deadline(&outlet)) {
            if (has_output(&outlet))
                stream->linger = now - stream->watched_since + LINGER_AGAIN;
            else
                close_stream(&outlet);
        } else if (now >= lines_deadline(&stream->lines)) {
            lines_pause(&stream->lines, (struct line_sink){emit, &outlet});
        }
        review(&outlet, now);
    }
}

size_t node_output_room(const struct node *node, uint32_t world, uint32_t rank, int stream)
{
    struct outlet outlet;

    return find_outlet(node, world, rank, stream, &outlet) && outlet.stream->watched
               ? outlet.world->window - outlet.stream->unpaid
               : 0;
}

bool node_holds_output_back(const struct node *node)
{
    MAP_EACH (entry, &node->worlds) {
        struct node_world *world = entry->value;

        for (size_t i = 0; i < 2 * world->count; i++)
            if (outlet_at(world, i).stream->open && !outlet_at(world, i).stream->watched)
                return true;
    }
    return false;
}

void node_output(struct node *node, uint32_t world, uint32_t rank, int stream, const char *data, size_t size,
                 bool emptied, msec_t now)
{
    struct outlet outlet;

    if (!find_outlet(node, world, rank, stream, &outlet) || !outlet.stream->open)
        return;
    if (size)
        lines_add(&outlet.stream->lines, data, size, emptied, now, (struct line_sink){emit, &outlet});
    if (stream == 2 && outlet.rank->state == NODE_RANK_RUNNING)
        node_keep_errors(outlet.rank, data, size);
    if (outlet.world->last_exit != MSEC_NEVER && !node->has_leftovers)
        outlet.stream->lingered += size;
    if (!size || (outlet.stream->lingered > LINGER_BYTES && now - outlet.world->last_exit >= LINGER))
        close_stream(&outlet);
    review(&outlet, now);
    node_settle(outlet.world, now);
}

void node_log(struct node *node, uint32_t world, uint32_t rank, int stream, const char *text, msec_t now)
{
    struct outlet outlet;
    size_t size = strlen(text);

    if (!find_outlet(node, world, rank, stream, &outlet) || !size)
        return;
    char *line = xasprintf("%s%s", text, text[size - 1] == '\n' ? "" : "\n");
    if (outlet.world->announced) {
        emit(&outlet, line, strlen(line), OUTPUT__ENDING__WHOLE);
        review(&outlet, now);
    } else {
        buf_puts(&outlet.stream->early_log, line);
    }
    free(line);
}

void node_take_credit(struct node *node, const Credit *credit, msec_t now)
{
    struct outlet outlet;

    if (!find_outlet(node, credit->world, credit->rank, (int)credit->stream, &outlet))
        return;
    outlet.stream->unpaid -= credit->bytes < outlet.stream->unpaid ? credit->bytes : outlet.stream->unpaid;
    review(&outlet, now);
}

void node_discard_output(struct node *node, msec_t now)
{
    node->discarding = true;
    MAP_EACH (entry, &node->worlds) {
        struct node_world *world = entry->value;

        for (size_t i = 0; i < 2 * world->count; i++) {
            struct outlet outlet = outlet_at(world, i);

            outlet.stream->unpaid = 0;
            review(&outlet, now);
        }
    }
}

void node_keep_errors(struct node_rank *rank, const void *data, size_t size)
{
    size_t kept = size < ERROR_BYTES ? size : ERROR_BYTES;

    if (!size)
        return;
    if (rank->errors.size + kept > ERROR_BYTES)
        buf_drop(&rank->errors, rank->errors.size + kept - ERROR_BYTES);
    buf_add(&rank->errors, (const char *)data + size - kept, kept);
}

ProtobufCBinaryData node_last_errors(const struct node_rank *rank)
{
    const char *text = buf_text(&rank->errors);
    size_t size = rank->errors.size, start = 0, lines = 0;

    for (size_t i = size ? size - 1 : 0; i-- && lines < ERROR_LINES;)
        if (text[i] == '\n') {
            start = i + 1;
            lines++;
        }
    if (lines < ERROR_LINES && size < ERROR_BYTES)
        start = 0; /* the first line is whole */
    return (ProtobufCBinaryData){size - start, (uint8_t *)text + start};
}
