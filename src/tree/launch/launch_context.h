/* What every way of starting daemons works with. */
#pragma once

#include "lib/os/reaper.h"
#include "tree/core/ops.h"

enum method {
    METHOD_SSH, /* or any agent that is called like it */
    METHOD_EMULATED,
    METHOD_SLURM,
    METHOD_PBS,
    METHOD_LSF,
    METHOD_GRID_ENGINE,
};

/* Called from the event loop. */
struct launch_context_ops {
    /* Takes a socket that leads to a daemon which has its Boot. This one may come from within a call. */
    void (*linked)(void *ctx, int fd);
    /* Once for each start that is not cancelled. */
    void (*ended)(void *ctx, const struct agent_end *end);
};

struct launch_context {
    struct event_base *loop;
    struct reaper *reaper;
    enum method method;
    const struct launch_context_ops *ops;
    void *ctx;
};
