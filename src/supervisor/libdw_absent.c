/* Stands in for the files that use libdw, where tutti is built without its headers. */
#include "supervisor/symbols.h"
#include "supervisor/unwinder.h"

bool backtrace_take(pid_t pid, struct backtrace *trace, struct error *err)
{
    return error_set(err, "this tutti was built without elfutils' libdw");
}

bool backtrace_take_threads(struct symbols *symbols, pid_t pid, const pid_t *threads, size_t count,
                            struct backtrace *traces, struct error *err)
{
    return backtrace_take(pid, traces, err);
}

struct symbols *symbols_new(bool with_lines)
{
    return NULL;
}

void symbols_release(struct symbols *symbols)
{
}

struct unwinder *unwinder_new(void)
{
    return NULL;
}

void unwinder_free(struct unwinder *unwinder)
{
}

struct unwound_process *unwinder_open(struct unwinder *unwinder, pid_t pid)
{
    return NULL;
}

void unwinder_close(struct unwound_process *process)
{
}

void unwinder_walk(struct unwound_process *process, const struct snapshot *snapshot,
                   struct unwound_stack *stack)
{
}
