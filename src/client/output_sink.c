#include "client/output_sink.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/vec.h"
#include "lib/os/files.h"
#include "lib/os/loop.h"

#define ERASE_LINE "\r\033[K"

enum {
    WRITE_SIZE = 256 << 10, /* progress shows after each write */
    COPY_BELOW = 16 << 10,  /* smaller pieces are gathered into one write */
    BATCH_SIZE = 1 << 20,
    PIPE_SIZE = 256 << 10, /* more would not stay in a core's cache */
};

struct outlet {
    struct outlet_config config;
    char *path;
    bool terminal, created, widened;
    struct floor floor;
    struct alarm *alarm;
    int errnum; /* once set, nothing more is written */

    uint64_t speaker; /* who wrote last */
    uint32_t stream;
    bool mid_line;
    char *status;
    bool status_shown, status_changed;

    /* The batch under way. The thread reads `parts` and writes `result`. */
    bool writing, abandoned;
    struct pieces batch;
    VEC(struct blob *) parts;
    int result;
    atomic_uint writes;
    uint64_t progress_seen;
};

static void pump(void *ctx);

struct outlet *outlet_new(struct event_base *loop, const struct outlet_config *config)
{
    struct outlet *outlet = xcalloc(1, sizeof *outlet);

    outlet->config = *config;
    outlet->path = config->path ? xstrdup(config->path) : NULL;
    outlet->terminal = !config->path && isatty(config->fd);
    outlet->alarm = alarm_new(loop, pump, outlet);
    floor_init(&outlet->floor);
    TAILQ_INIT(&outlet->batch);
    return outlet;
}

void outlet_free(struct outlet *outlet)
{
    if (!outlet)
        return;
    alarm_free(outlet->alarm);
    VEC_CLEAR(&outlet->parts);
    free(outlet->status);
    free(outlet->path);
    free(outlet);
}

const char *outlet_name(const struct outlet *outlet)
{
    if (outlet->path)
        return outlet->path;
    return outlet->config.fd == STDOUT_FILENO ? "standard output" : "standard error";
}

static bool write_parts(struct outlet *outlet, int fd)
{
    VEC_EACH (part, &outlet->parts) {
        if ((*part)->size >= COPY_BELOW && !outlet->widened) {
            outlet->widened = true;
            fcntl(fd, F_SETPIPE_SZ, PIPE_SIZE);
        }
        for (size_t done = 0; done < (*part)->size; done += WRITE_SIZE) {
            size_t left = (*part)->size - done;

            if (!write_all(fd, (*part)->data + done, left < WRITE_SIZE ? left : WRITE_SIZE))
                return false;
            outlet->writes++;
        }
    }
    return true;
}

/* A file is open only while it is written: a job may have more of them than a process may hold. */
static bool write_file(struct outlet *outlet)
{
    int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY | O_CREAT | O_APPEND |
                (outlet->created || outlet->config.appends ? 0 : O_TRUNC);
    int fd = outlet->created || file_make_parents(outlet->path) ? open(outlet->path, flags, 0666) : -1;

    if (fd < 0)
        return false;
    outlet->created = true;
    bool written = write_parts(outlet, fd);
    return close(fd) == 0 && written;
}

static void write_batch(void *arg)
{
    struct outlet *outlet = arg;

    outlet->result = (outlet->path ? write_file(outlet) : write_parts(outlet, outlet->config.fd)) ? 0 : errno;
}

static void finish_pieces(struct outlet *outlet, struct pieces *pieces)
{
    for (struct piece *piece; (piece = TAILQ_FIRST(pieces));) {
        TAILQ_REMOVE(pieces, piece, link);
        outlet->config.done(outlet->config.ctx, outlet, piece->ticket, outlet->errnum);
        blob_unref(piece->data);
        free(piece->tag);
        free(piece);
    }
}

static void on_written(void *arg)
{
    struct outlet *outlet = arg;

    VEC_EACH (part, &outlet->parts)
        blob_unref(*part);
    outlet->parts.count = 0;
    if (outlet->abandoned)
        return;
    outlet->errnum = outlet->result;
    finish_pieces(outlet, &outlet->batch);
    outlet->writing = false;
    floor_excuse(&outlet->floor, clock_now());
    pump(outlet);
}

static void add_part(struct outlet *outlet, struct buf *text)
{
    if (text->size == 0)
        return;
    VEC_PUSH(&outlet->parts, blob_of(text->data, text->size));
    buf_drop(text, text->size);
}

static void add_tagged(struct buf *text, const struct piece *piece, bool mid_line)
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
static void compose(struct outlet *outlet, const struct piece *piece, struct buf *text)
{
    bool cuts_in = piece->speaker != outlet->speaker || (piece->tag && piece->stream != outlet->stream);

    if (piece->data->size == 0)
        return;
    if (outlet->mid_line && cuts_in && (piece->tag || piece->speaker == 0 || outlet->terminal)) {
        buf_puts(text, "\n");
        outlet->mid_line = false;
    }
    if (piece->tag) {
        add_tagged(text, piece, outlet->mid_line);
    } else if (piece->data->size < COPY_BELOW) {
        buf_add(text, piece->data->data, piece->data->size);
    } else {
        add_part(outlet, text);
        VEC_PUSH(&outlet->parts, blob_ref(piece->data));
    }
    outlet->speaker = piece->speaker;
    outlet->stream = piece->stream;
    outlet->mid_line = piece->data->data[piece->data->size - 1] != '\n';
}

static void draw_status(struct outlet *outlet, struct buf *text)
{
    struct winsize window = {0};

    outlet->status_changed = false;
    outlet->status_shown = outlet->status && !outlet->mid_line && tcgetpgrp(outlet->config.fd) == getpgrp();
    if (!outlet->status_shown)
        return;
    ioctl(outlet->config.fd, TIOCGWINSZ, &window);
    buf_printf(text, "%.*s", window.ws_col > 1 ? window.ws_col - 1 : 79, outlet->status);
}

static void pump(void *ctx)
{
    struct outlet *outlet = ctx;
    struct buf text = {0};
    struct piece *piece;
    msec_t now = clock_now();

    if (outlet->errnum)
        finish_pieces(outlet, &outlet->floor.waiting);
    if (outlet->writing || outlet->errnum)
        return;
    if (outlet->status_shown)
        buf_puts(&text, ERASE_LINE);
    for (size_t size = 0; size < BATCH_SIZE && (piece = floor_next(&outlet->floor, now));
         size += piece->data->size) {
        compose(outlet, piece, &text);
        TAILQ_INSERT_TAIL(&outlet->batch, piece, link);
    }
    if (!TAILQ_EMPTY(&outlet->batch) || outlet->status_changed) {
        draw_status(outlet, &text);
        add_part(outlet, &text);
        outlet->writing = true;
        worker_run(outlet->config.worker, write_batch, on_written, outlet);
    }
    alarm_set(outlet->alarm, outlet->writing ? MSEC_NEVER : floor_deadline(&outlet->floor));
    buf_clear(&text);
}

static void pump_soon(struct outlet *outlet)
{
    if (!outlet->writing)
        alarm_set(outlet->alarm, 0);
}

void outlet_put(struct outlet *outlet, struct piece *piece)
{
    floor_add(&outlet->floor, piece, clock_now());
    pump_soon(outlet);
}

void outlet_hush(struct outlet *outlet, uint64_t first, uint64_t last)
{
    floor_hush(&outlet->floor, first, last);
    if (!TAILQ_EMPTY(&outlet->floor.waiting))
        pump_soon(outlet);
}

void outlet_set_status(struct outlet *outlet, const char *text)
{
    if (!outlet->terminal || outlet->errnum || (!*text && !outlet->status))
        return;
    free(outlet->status);
    outlet->status = *text ? xstrdup(text) : NULL;
    outlet->status_changed = true;
    pump_soon(outlet);
}

bool outlet_is_idle(const struct outlet *outlet)
{
    return !outlet->writing && TAILQ_EMPTY(&outlet->floor.waiting) &&
           (!outlet->status_changed || outlet->errnum);
}

/* A write that a slow reader holds up tells nothing until it ends, but its thread runs for each page. */
bool outlet_is_stalled(struct outlet *outlet, bool strict)
{
    uint64_t progress = outlet->writes + (strict ? 0 : worker_effort(outlet->config.worker));
    uint64_t seen = outlet->progress_seen;

    outlet->progress_seen = outlet->writing ? progress : progress - 1;
    return outlet->writing && progress == seen;
}

void outlet_abandon(struct outlet *outlet)
{
    outlet->abandoned = true;
    outlet->writing = false;
    outlet->errnum = ETIMEDOUT;
    finish_pieces(outlet, &outlet->batch);
    pump(outlet);
}
