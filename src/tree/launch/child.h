/* A process such as ssh or srun: in a session of its own, out of the terminal's reach, with its standard
 * error read line by line. */
#pragma once

#include "lib/base/error.h"
#include "lib/os/reaper.h"

struct child;

/* Called from the event loop. The first two may free the child. */
struct child_ops {
    /* Returns true if it has used the line; otherwise that is kept for child_last_words(). */
    bool (*line)(void *ctx, const char *line);
    /* After all its lines. `status` is as wait(2) gives it. */
    void (*ended)(void *ctx, int status);
    /* For child_listen(): the next byte is a NUL. True takes the socket back, with that byte unread. */
    bool (*binary)(void *ctx);
};

/* What child_free() does to one that still runs. */
enum child_fate {
    CHILD_NODE, /* kills its supervisors, and gives it a moment to clean up */
    CHILD_KILLED,
    CHILD_BOUND, /* kills its whole group; it also dies with this process */
};

enum {
    CHILD_NULL = -1,
    CHILD_LINES = -2,
};

struct child_spec {
    char *const *argv;
    char *const *env; /* NULL: this process's */
    /* Runs after a fork in place of `argv`, with every descriptor above 3 closed. */
    int (*run)(void *ctx);
    int in, out; /* descriptors, or CHILD_NULL; `out` may be CHILD_LINES. With `run`, `out` becomes 3 */
    enum child_fate fate;
};

struct child *child_new(struct event_base *loop, struct reaper *reaper, const struct child_spec *spec,
                        const struct child_ops *ops, void *ctx, struct error *err);
void child_free(struct child *child);
/* Reads lines from a socket too, as from its standard error. The socket stays the caller's. */
void child_listen(struct child *child, int fd);
/* Whether `ended` is yet to be called. */
bool child_is_running(const struct child *child);
/* For `ended`: whether a process that the child has left still holds its standard error. If so, `ended` is
 * called again once none does. */
bool child_await_heirs(struct child *child);
void child_clear_last_words(struct child *child);
/* Its last few lines, joined into one; may be empty. The caller frees it. */
char *child_last_words(const struct child *child, size_t count);

/* "was killed by SIGKILL (killed)", "exited with status 3". The caller frees it. */
char *child_describe_end(int status);
