/* One destination of output: a descriptor or a file. A thread does the writing, so that a reader who stops
 * stalls nothing else. */
#pragma once

#include "client/line_mux.h"
#include "lib/os/worker.h"

struct output_sink;

/* A detached job's log, which stands in for standard output and error. */
struct output_log {
    /* Called on a thread, with records as in lib/control/output_log.h. Sets errno on failure. */
    bool (*append)(void *ctx, const void *data, size_t size);
    /* Called from the event loop with each of tutti's own messages, which also goes into the log. */
    void (*said)(void *ctx, const char *text);
    void *ctx;
};

struct output_sink_config {
    const struct output_log *log; /* gets what is meant for `fd`; may be NULL */
    int fd;                       /* where `path` is NULL */
    const char *path;             /* made anew at the first write, with its directories */
    bool appends;                 /* to what a file holds already */
    struct worker *worker;
    /* A piece has been written, or with `errnum` will never be. Called from the event loop. */
    void (*done)(void *ctx, struct output_sink *sink, void *ticket, int errnum);
    void *ctx;
};

struct output_sink *output_sink_new(struct event_base *loop, const struct output_sink_config *config);
/* It must be idle. */
void output_sink_free(struct output_sink *sink);
const char *output_sink_name(const struct output_sink *sink);

/* Takes `piece`, which is on the heap, with its data and its tag. */
void output_sink_put(struct output_sink *sink, struct output_piece *piece);
/* Sources from `first` to `last` will send nothing more. */
void output_sink_source_closed(struct output_sink *sink, uint64_t first, uint64_t last);
/* On a terminal, shows one line below the output until it is replaced. An empty one removes it. */
void output_sink_set_status(struct output_sink *sink, const char *text);

/* Whether all that it was given is done. */
bool output_sink_is_idle(const struct output_sink *sink);
/* Whether a write is under way and nothing has been taken since the last call; with `strict`, no whole write.
 */
bool output_sink_is_stalled(struct output_sink *sink, bool strict);
/* Gives up on a stalled write and on all that follows, with ETIMEDOUT. The sink can never be freed. */
void output_sink_abandon(struct output_sink *sink);
