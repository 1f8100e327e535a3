#include "supervisor/core/lines.h"

#include <string.h>

enum {
    BLOCK = 4096,       /* stdio's buffer on a pipe, or a divisor of it */
    LINE_BUFFER = 1024, /* on a terminal, where it starts with its line */
    COPY_LIMIT = 16384, /* more than this is worth a second message to save a copy */

    /* How long an unfinished line waits for more, in milliseconds. */
    WAIT_SHOWN_MS = 15,    /* the rest of a line that the user sees already */
    WAIT_TERMINAL_MS = 30, /* a prompt */
    WAIT_PIPE_MS = 100,
    WAIT_TRICKLE_MS = 250, /* at most, for one that keeps growing by a little: a progress bar */
    WAIT_BULK_MS = 3000,   /* the end of much output, which a buffer of any size may have cut */
};

static bool ends_a_block(const struct lines *lines)
{
    if (lines->terminal && !lines->open && lines->held.size % LINE_BUFFER == 0)
        return true;
    if (lines->burst < BLOCK)
        return false;
    for (size_t i = 0; i < COUNT_OF(lines->marks); i++)
        if ((lines->position - lines->marks[i]) % BLOCK == 0)
            return true;
    return lines->position % BLOCK == 0;
}

/* What ends exactly on a stdio block waits for its end, which is in the writer's buffer. Anything else is
 * shown: a little output at once, and the end of much output within a few seconds. */
static msec_t choose_timeout(const struct lines *lines)
{
    if (lines->overlong)
        return WAIT_BULK_MS; /* other ranks wait for this line, so the client must hear if it has stopped */
    if (ends_a_block(lines))
        return MSEC_NEVER;
    if (lines->held.size >= BLOCK)
        return WAIT_BULK_MS;
    if (lines->shown)
        return WAIT_SHOWN_MS;
    if (lines->terminal)
        return WAIT_TERMINAL_MS;
    return lines->burst >= BLOCK ? WAIT_BULK_MS : WAIT_PIPE_MS;
}

/* Sends what is held and then `data`, as one piece. */
static void flush(struct lines *lines, const char *data, size_t size, Output__Ending ending,
                  struct line_sink sink)
{
    if (lines->held.size) {
        buf_add(&lines->held, data, size);
        data = lines->held.data;
        size = lines->held.size;
    }
    sink.emit(sink.ctx, data, size, ending);
    buf_clear(&lines->held);
    lines->open = ending != OUTPUT__ENDING__WHOLE;
    lines->shown = ending == OUTPUT__ENDING__PAUSED;
    lines->overlong = ending == OUTPUT__ENDING__OVERLONG;
}

/* Returns how much of `data` went. */
static size_t send_whole_lines(struct lines *lines, struct stream_read read, struct line_sink sink)
{
    const char *data = read.data, *last = memrchr(data, '\n', read.size);
    size_t whole = last ? last + 1 - data : 0, sent = 0, held = lines->held.size;

    if (whole && held && held <= read.headroom) {
        memcpy((char *)data - held, lines->held.data, held);
        buf_clear(&lines->held);
        flush(lines, data - held, held + whole, OUTPUT__ENDING__WHOLE, sink);
        return whole;
    }
    if (held && whole > COPY_LIMIT) {
        sent = (const char *)memchr(data, '\n', whole) + 1 - data;
        flush(lines, data, sent, OUTPUT__ENDING__WHOLE, sink);
    }
    if (sent < whole)
        flush(lines, data + sent, whole - sent, OUTPUT__ENDING__WHOLE, sink);
    return whole;
}

void lines_add(struct lines *lines, struct stream_read read, msec_t now, struct line_sink sink)
{
    const char *data = read.data;
    size_t size = read.size, sent = send_whole_lines(lines, read, sink);
    bool goes_on = now - lines->last_read < WAIT_SHOWN_MS || lines->position != lines->marks[0];

    if (!lines->held.size || size >= BLOCK)
        lines->held_since = now;
    if (lines->held.size + size - sent >= lines->limit)
        flush(lines, data + sent, size - sent, OUTPUT__ENDING__OVERLONG, sink);
    else if (sent < size)
        buf_add(&lines->held, data + sent, size - sent);
    lines->burst = size + (goes_on ? lines->burst : 0);
    lines->last_read = now;
    lines->position += size;
    lines->timeout = choose_timeout(lines);
    if (read.emptied) {
        memmove(lines->marks + 1, lines->marks, sizeof lines->marks - sizeof lines->marks[0]);
        lines->marks[0] = lines->position;
    }
}

void lines_resume(struct lines *lines, msec_t now)
{
    lines->last_read = lines->held_since = now;
}

msec_t lines_deadline(const struct lines *lines)
{
    if ((!lines->held.size && !lines->overlong) || lines->timeout == MSEC_NEVER)
        return MSEC_NEVER;
    if (lines->timeout == WAIT_SHOWN_MS || lines->timeout == WAIT_BULK_MS)
        return lines->held_since + lines->timeout;
    return msec_min(lines->last_read + lines->timeout, lines->held_since + WAIT_TRICKLE_MS);
}

void lines_pause(struct lines *lines, struct line_sink sink)
{
    flush(lines, "", 0, OUTPUT__ENDING__PAUSED, sink);
}

void lines_close(struct lines *lines, struct line_sink sink)
{
    if (lines->held.size || lines->open)
        flush(lines, "", 0, OUTPUT__ENDING__CLOSED, sink);
}
