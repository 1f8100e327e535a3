/* The calls that a live process is in, found with ptrace and libdw. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"
#include "lib/base/vec.h"

struct symbols;

struct frame_info {
    char *function;   /* NULL if no symbol covers it */
    char *file;       /* the program or library, without its directory; "" if unknown */
    size_t offset;    /* in that file */
    char *line;       /* such as "solver.c:42"; NULL if it is unknown or was not asked for */
    bool runtime;     /* code of the system, the compiler or MPI, rather than the user's */
    bool interrupted; /* it has made no call: it is the innermost, or a signal has come in it */
};

/* One thread's. A zeroed one is empty. */
struct backtrace {
    VEC(struct frame_info) frames; /* innermost first */
};

void backtrace_add(struct backtrace *trace, const struct frame_info *frame); /* copies it */
void backtrace_clear(struct backtrace *trace);
/* Takes the first thread's, without lines, by thread_stop(). Blocks for two seconds at most. */
bool backtrace_take(pid_t pid, struct backtrace *trace, struct error *err);
/* The same for `count` threads of the process, one after the other, with lines and inlined calls, in four
 * seconds at most. The result is that of the first; another that fails leaves its trace empty. */
bool backtrace_take_threads(struct symbols *symbols, pid_t pid, const pid_t *threads, size_t count,
                            struct backtrace *traces, struct error *err);
