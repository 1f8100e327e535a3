/* One destination of output: a descriptor or a file. A thread does the writing, so that a reader who stops
 * stalls nothing else. */
#pragma once

#include "client/line_mux.h"
#include "lib/os/worker.h"

struct outlet;

struct outlet_config {
    int fd;           /* where `path` is NULL */
    const char *path; /* made anew at the first write, with its folders */
    bool appends;     /* to what a file holds already */
    struct worker *worker;
    /* A piece has been written, or with `errnum` will never be. Called from the event loop. */
    void (*done)(void *ctx, struct outlet *outlet, void *ticket, int errnum);
    void *ctx;
};

struct outlet *outlet_new(struct event_base *loop, const struct outlet_config *config);
/* It must be idle. */
void outlet_free(struct outlet *outlet);
const char *outlet_name(const struct outlet *outlet);

/* Takes `piece`, which is on the heap, with its data and its tag. */
void outlet_put(struct outlet *outlet, struct piece *piece);
/* Speakers from `first` to `last` will send nothing more. */
void outlet_hush(struct outlet *outlet, uint64_t first, uint64_t last);
/* On a terminal, shows one line below the output until it is replaced. An empty one removes it. */
void outlet_set_status(struct outlet *outlet, const char *text);

/* Whether all that it was given is done. */
bool outlet_is_idle(const struct outlet *outlet);
/* Whether a write is under way and nothing has been taken since the last call; with `strict`, no whole write.
 */
bool outlet_is_stalled(struct outlet *outlet, bool strict);
/* Gives up on a stalled write and on all that follows, with ETIMEDOUT. The outlet can never be freed. */
void outlet_abandon(struct outlet *outlet);
