/* The calls that a live process is in, found with ptrace and libdw. libdw is loaded on first use. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/base/vec.h"

struct frame_info {
    char *function; /* NULL if no symbol covers it */
    char *file;     /* the program or library, without its directory; "" if unknown */
    size_t offset;  /* in that file */
};

/* A zeroed one is empty. */
struct backtrace {
    VEC(struct frame_info) frames; /* of the first thread, innermost first */
};

void backtrace_clear(struct backtrace *trace);
/* Stops the thread for a moment, and leaves it running or stopped as it was. Blocks for two seconds at most.
 * The caller's process is the tracer, since Yama lets only an ancestor be one. So its wait4(-1) may report a
 * stop, and must ignore that. */
bool backtrace_take(pid_t pid, struct backtrace *trace, struct error *err);
