#include "node/lines.h"

#include <string.h>

enum {
    BLOCK = 4096,       /* stdio's buffer on a pipe, or a divisor of it */
    LINE_BUFFER = 1024, /* on a terminal, where it starts with its line */
    TEXT_BUFFER = 8192, /* Python's and C++'s, which end between two printed items near that size */
    MAX_ITEM = 512,
    MAX_HEADING = 512,
    COPY_LIMIT = 16384, /* more than this is worth a second message to save a copy */

    /* How long an unfinished line waits for more, in milliseconds. */
    WAIT_SHOWN = 15,    /* the rest of a line that the user sees already */
    WAIT_TERMINAL = 30, /* a prompt */
    WAIT_PIPE = 100,
    WAIT_TRICKLE = 250, /* at most, for one that keeps growing by a little: a progress bar */
    WAIT_BULK = 750,    /* the end of a large write, which a buffer of any size may have cut */
    WAIT_LIKELY = 5000, /* probably the end of a stdio block */
};

static bool ends_a_block(const struct lines *lines)
{
    if (lines->terminal && !lines->open && lines->held.size % LINE_BUFFER == 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(lines->marks); i++)
        if ((lines->position - lines->marks[i]) % BLOCK == 0)
            return true;
    return false;
}

static bool looks_like_a_prompt(const struct buf *line)
{
    size_t end = line->size;

    while (end && line->data[end - 1] == ' ')
        end--;
    return end && strchr(":?>]).$#%", line->data[end - 1]);
}

/* No one sign is proof, and a prompt that is held back looks like a hang: it takes two of three. */
static bool ends_a_text_buffer(const struct lines *lines)
{
    bool fills_it = (lines->burst + MAX_ITEM) % TEXT_BUFFER < (size_t)2 * MAX_ITEM;

    return lines->burst >= BLOCK && lines->held.size && !lines->shown &&
           !memchr(lines->held.data, '\r', lines->held.size) &&
           fills_it + lines->without_input + !looks_like_a_prompt(&lines->held) >= 2;
}

/* `data` is the last read. It may hold a flushed heading and the blocks after it, with no mark between. */
static msec_t choose_patience(const struct lines *lines, const char *data, size_t size)
{
    size_t odd = size % BLOCK;

    if (ends_a_block(lines))
        return MSEC_NEVER;
    if (lines->terminal)
        return lines->shown ? WAIT_SHOWN : WAIT_TERMINAL;
    if (ends_a_text_buffer(lines))
        return MSEC_NEVER;
    if (size > BLOCK && odd && odd <= MAX_HEADING && data[odd - 1] == '\n')
        return WAIT_LIKELY;
    if (lines->burst >= BLOCK && lines->position % BLOCK == 0)
        return WAIT_LIKELY;
    if (lines->shown)
        return WAIT_SHOWN;
    return lines->burst >= BLOCK ? WAIT_BULK : WAIT_PIPE;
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
}

/* Returns how much of `data` went. */
static size_t send_whole_lines(struct lines *lines, const char *data, size_t size, struct line_sink sink)
{
    const char *last = memrchr(data, '\n', size);
    size_t whole = last ? last + 1 - data : 0, sent = 0;

    if (lines->held.size && whole > COPY_LIMIT) {
        sent = (const char *)memchr(data, '\n', whole) + 1 - data;
        flush(lines, data, sent, OUTPUT__ENDING__WHOLE, sink);
    }
    if (sent < whole)
        flush(lines, data + sent, whole - sent, OUTPUT__ENDING__WHOLE, sink);
    return whole;
}

void lines_add(struct lines *lines, const char *data, size_t size, bool emptied, msec_t now,
               struct line_sink sink)
{
    size_t sent = send_whole_lines(lines, data, size, sink);

    if (lines->held.size + size - sent >= lines->limit) {
        flush(lines, data + sent, size - sent, OUTPUT__ENDING__OVERLONG, sink);
    } else if (sent < size) {
        if (!lines->held.size)
            lines->held_since = now;
        buf_add(&lines->held, data + sent, size - sent);
    }
    lines->burst = size + (now - lines->last_read < WAIT_SHOWN ? lines->burst : 0);
    lines->last_read = now;
    lines->position += size;
    lines->patience = choose_patience(lines, data, size);
    if (emptied) {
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
    if (!lines->held.size || lines->patience == MSEC_NEVER)
        return MSEC_NEVER;
    if (lines->shown && lines->patience == WAIT_SHOWN)
        return lines->held_since + WAIT_SHOWN;
    if (lines->patience < WAIT_TRICKLE)
        return msec_min(lines->last_read + lines->patience, lines->held_since + WAIT_TRICKLE);
    return lines->last_read + lines->patience;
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
