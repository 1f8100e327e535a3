#include "client/output_sink.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/vec.h"
#include "lib/control/output_log.h"
#include "lib/os/files.h"
#include "lib/os/loop.h"

#define ERASE_LINE "\r\033[K"

enum {
    WRITE_SIZE = 256 << 10, /* progress shows after each write */
    COPY_BELOW = 16 << 10,  /* smaller pieces are gathered into one write */
    BATCH_SIZE = 1 << 20,
    PIPE_SIZE = 256 << 10, /* more would not stay in a core's cache */
};

struct output_sink {
    struct output_sink_config config;
    char *path;
    bool terminal, created, widened;
    struct line_mux mux;
    struct timer *timer;
    int errnum; /* once set, nothing more is written */

    uint64_t source; /* who wrote last */
    uint32_t stream;
    bool mid_line;
    char *status;
    bool status_shown, status_changed;

    /* The batch under way. The thread reads `parts` and writes `result`. */
    bool writing, abandoned;
    struct output_pieces batch;
    VEC(struct blob *) parts;
    int result;
    atomic_uint writes;
    uint64_t progress_seen;
};

static void pump(void *ctx);

struct output_sink *output_sink_new(struct event_base *loop, const struct output_sink_config *config)
{
    struct output_sink *sink = xcalloc(1, sizeof *sink);

    sink->config = *config;
    sink->path = config->path ? xstrdup(config->path) : NULL;
    sink->terminal = !config->path && isatty(config->fd);
    sink->timer = timer_new(loop, pump, sink);
    line_mux_init(&sink->mux);
    TAILQ_INIT(&sink->batch);
    return sink;
}

void output_sink_free(struct output_sink *sink)
{
    if (!sink)
        return;
    timer_free(sink->timer);
    VEC_CLEAR(&sink->parts);
    free(sink->status);
    free(sink->path);
    free(sink);
}

const char *output_sink_name(const struct output_sink *sink)
{
    if (sink->path)
        return sink->path;
    if (sink->config.log)
        return "the job's log";
    return sink->config.fd == STDOUT_FILENO ? "standard output" : "standard error";
}

static bool write_parts(struct output_sink *sink, int fd)
{
    VEC_EACH (part, &sink->parts) {
        if ((*part)->size >= COPY_BELOW && !sink->widened) {
            sink->widened = true;
            fcntl(fd, F_SETPIPE_SZ, PIPE_SIZE);
        }
        for (size_t done = 0; done < (*part)->size; done += WRITE_SIZE) {
            size_t left = (*part)->size - done;

            if (!write_all(fd, (*part)->data + done, left < WRITE_SIZE ? left : WRITE_SIZE))
                return false;
            sink->writes++;
        }
    }
    return true;
}

/* A file is open only while it is written: a job may have more of them than a process may hold. */
static bool write_file(struct output_sink *sink)
{
    int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY | O_CREAT | O_APPEND |
                (sink->created || sink->config.appends ? 0 : O_TRUNC);
    int fd = sink->created || file_make_parents(sink->path) ? open(sink->path, flags, 0666) : -1;

    if (fd < 0)
        return false;
    sink->created = true;
    bool written = write_parts(sink, fd);
    return close(fd) == 0 && written;
}

static bool write_log(struct output_sink *sink)
{
    VEC_EACH (part, &sink->parts)
        if (!sink->config.log->append(sink->config.log->ctx, (*part)->data, (*part)->size))
            return false;
    return true;
}

static void write_batch(void *arg)
{
    struct output_sink *sink = arg;
    bool written = sink->path         ? write_file(sink)
                   : sink->config.log ? write_log(sink)
                                      : write_parts(sink, sink->config.fd);

    sink->result = written ? 0 : errno;
}

static void finish_pieces(struct output_sink *sink, struct output_pieces *pieces)
{
    for (struct output_piece *piece; (piece = TAILQ_FIRST(pieces));) {
        TAILQ_REMOVE(pieces, piece, link);
        sink->config.done(sink->config.ctx, sink, piece->ticket, sink->errnum);
        blob_unref(piece->data);
        free(piece->tag);
        free(piece);
    }
}

static void on_written(void *arg)
{
    struct output_sink *sink = arg;

    VEC_EACH (part, &sink->parts)
        blob_unref(*part);
    sink->parts.count = 0;
    if (sink->abandoned)
        return;
    sink->errnum = sink->result;
    finish_pieces(sink, &sink->batch);
    sink->writing = false;
    line_mux_extend(&sink->mux, clock_now());
    pump(sink);
}

static void add_part(struct output_sink *sink, struct buf *text)
{
    if (text->size == 0)
        return;
    VEC_PUSH(&sink->parts, blob_of(text->data, text->size));
    buf_drop(text, text->size);
}

static void add_tagged(struct buf *text, const struct output_piece *piece, bool mid_line)
{
    const uint8_t *line = piece->data->data, *end = line + piece->data->size;

    for (; line < end; mid_line = false) {
        const uint8_t *newline = memchr(line, '\n', end - line), *next = newline ? newline + 1 : end;

        if (!mid_line)
            buf_puts(text, piece->tag);
        buf_add(text, line, next - line);
        line = next;
    }
}

/* Bytes that a rank did not write are added only where the output is labelled, or meant for people. */
static void compose(struct output_sink *sink, const struct output_piece *piece, struct buf *text)
{
    bool cuts_in = piece->source != sink->source || (piece->tag && piece->stream != sink->stream);

    if (piece->data->size == 0)
        return;
    if (sink->mid_line && cuts_in &&
        (piece->tag || (piece->source == 0 && !sink->config.log) || sink->terminal)) {
        buf_puts(text, "\n");
        sink->mid_line = false;
    }
    if (piece->tag) {
        add_tagged(text, piece, sink->mid_line);
    } else if (piece->data->size < COPY_BELOW || sink->config.log) {
        buf_add(text, piece->data->data, piece->data->size);
    } else {
        add_part(sink, text);
        VEC_PUSH(&sink->parts, blob_ref(piece->data));
    }
    sink->source = piece->source;
    sink->stream = piece->stream;
    sink->mid_line = piece->data->data[piece->data->size - 1] != '\n';
}

static void compose_record(struct output_sink *sink, const struct output_piece *piece, struct buf *text)
{
    size_t start = output_log_begin_record(text);

    compose(sink, piece, text);
    output_log_end_record(
        text, start,
        (struct output_record){.stream = piece->source ? sink->config.fd : OUTPUT_LOG_MESSAGE,
                               .world = piece->ordinal,
                               .rank = (uint32_t)piece->source});
}

static void draw_status(struct output_sink *sink, struct buf *text)
{
    struct winsize window = {0};

    sink->status_changed = false;
    sink->status_shown = sink->status && !sink->mid_line && tcgetpgrp(sink->config.fd) == getpgrp();
    if (!sink->status_shown)
        return;
    ioctl(sink->config.fd, TIOCGWINSZ, &window);
    buf_printf(text, "%.*s", window.ws_col > 1 ? window.ws_col - 1 : 79, sink->status);
}

static void pump(void *ctx)
{
    struct output_sink *sink = ctx;
    struct buf text = {0};
    struct output_piece *piece;
    msec_t now = clock_now();

    if (sink->errnum)
        finish_pieces(sink, &sink->mux.waiting);
    if (sink->writing || sink->errnum)
        return;
    if (sink->status_shown)
        buf_puts(&text, ERASE_LINE);
    for (size_t size = 0; size < BATCH_SIZE && (piece = line_mux_next(&sink->mux, now));
         size += piece->data->size) {
        (sink->config.log ? compose_record : compose)(sink, piece, &text);
        TAILQ_INSERT_TAIL(&sink->batch, piece, link);
    }
    if (!TAILQ_EMPTY(&sink->batch) || sink->status_changed) {
        draw_status(sink, &text);
        add_part(sink, &text);
        sink->writing = true;
        worker_run(sink->config.worker, write_batch, on_written, sink);
    }
    timer_set(sink->timer, sink->writing ? MSEC_NEVER : line_mux_deadline(&sink->mux));
    buf_clear(&text);
}

static void pump_soon(struct output_sink *sink)
{
    if (!sink->writing)
        timer_set(sink->timer, 0);
}

void output_sink_put(struct output_sink *sink, struct output_piece *piece)
{
    line_mux_add(&sink->mux, piece, clock_now());
    pump_soon(sink);
}

void output_sink_source_closed(struct output_sink *sink, uint64_t first, uint64_t last)
{
    line_mux_source_closed(&sink->mux, first, last);
    if (!TAILQ_EMPTY(&sink->mux.waiting))
        pump_soon(sink);
}

void output_sink_set_status(struct output_sink *sink, const char *text)
{
    if (!sink->terminal || sink->errnum || (!*text && !sink->status))
        return;
    free(sink->status);
    sink->status = *text ? xstrdup(text) : NULL;
    sink->status_changed = true;
    pump_soon(sink);
}

bool output_sink_is_idle(const struct output_sink *sink)
{
    return !sink->writing && TAILQ_EMPTY(&sink->mux.waiting) && (!sink->status_changed || sink->errnum);
}

/* A write that a slow reader holds up tells nothing until it ends, but its thread runs for each page. */
bool output_sink_is_stalled(struct output_sink *sink, bool strict)
{
    uint64_t progress = sink->writes + (strict ? 0 : worker_effort(sink->config.worker));
    uint64_t seen = sink->progress_seen;

    sink->progress_seen = sink->writing ? progress : progress - 1;
    return sink->writing && progress == seen;
}

void output_sink_abandon(struct output_sink *sink)
{
    sink->abandoned = true;
    sink->writing = false;
    sink->errnum = ETIMEDOUT;
    finish_pieces(sink, &sink->batch);
    pump(sink);
}
