#include "supervisor/stacks.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/strv.h"
#include "lib/os/procfs.h"
#include "supervisor/backtrace.h"

enum {
    MAX_WRAPPERS = 16,
    SECOND_LOOK_US = 50000,
};

/* A rank's live processes. */
struct rank_processes {
    VEC(struct procfs_stat) members;
};

static void add_member(void *processes, const struct procfs_stat *stat)
{
    if (!stat->ending)
        VEC_PUSH(&((struct rank_processes *)processes)->members, *stat);
}

/* Whether it has been there at both looks. */
static bool is_in_kernel(const struct rank_processes *processes, pid_t pid)
{
    struct procfs_stat now;

    VEC_EACH (member, &processes->members)
        if (member->pid == pid)
            return member->uninterruptible && procfs_stat(pid, &now) && now.uninterruptible;
    return false;
}

static bool any_in_kernel(const struct map *families)
{
    MAP_EACH (entry, families)
        VEC_EACH (member, &((const struct rank_processes *)entry->value)->members)
            if (member->uninterruptible)
                return true;
    return false;
}

static bool uses_mpi(const struct rank_processes *processes, pid_t pid)
{
    char *path = xasprintf("/proc/%d/maps", pid), *line = NULL;
    FILE *maps =
        is_in_kernel(processes, pid) ? NULL : fopen(path, "re"); /* it may hold the lock on that file */
    size_t capacity = 0;
    bool found = false;

    while (maps && !found && getline(&line, &capacity, maps) > 0)
        found = strstr(line, "/libmpi");
    if (maps)
        fclose(maps);
    free(line);
    free(path);
    return found;
}

static pid_t find_mpi_descendant(const struct rank_processes *processes, pid_t pid, int depth)
{
    VEC_EACH (child, &processes->members) {
        if (child->parent != pid || depth == MAX_WRAPPERS)
            continue;

        pid_t found = uses_mpi(processes, child->pid) ? child->pid
                                                      : find_mpi_descendant(processes, child->pid, depth + 1);
        if (found)
            return found;
    }
    return 0;
}

static pid_t first_child(const struct rank_processes *processes, pid_t pid)
{
    VEC_EACH (child, &processes->members)
        if (child->parent == pid)
            return child->pid;
    return 0;
}

static bool is_named(const struct frame_info *frame, const char *name)
{
    return frame->function && strcmp(frame->function + strspn(frame->function, "_"), name) == 0;
}

static bool waits_for_child(const struct backtrace *trace)
{
    static const char *const calls[] = {"wait4", "wait3", "waitpid", "waitid", "sigsuspend"};

    VEC_EACH (frame, &trace->frames)
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            if (is_named(frame, calls[i]))
                return true;
    return false;
}

/* The name under which the MPI standard knows a function, or NULL. */
static const char *mpi_name(const struct frame_info *frame)
{
    const char *name = frame->function ? frame->function + (*frame->function == 'P') : "";

    return starts_with(name, "MPI_") || starts_with(name, "MPIX_") ? name : NULL;
}

/* Inside an MPI call, ranks spin through many functions: only the call tells where they are. A call that
 * ends in a jump leaves no frame, and then the library's outermost one stands for it. */
static size_t innermost_telling_frame(const struct backtrace *trace)
{
    for (size_t i = trace->frames.count; i-- > 0;)
        if (mpi_name(&trace->frames.items[i]))
            return i;
    for (size_t i = trace->frames.count; i-- > 0;)
        if (starts_with(trace->frames.items[i].file, "libmpi"))
            return i;
    return 0;
}

/* Where main has no name, it ends at the C library's start-up code. */
static size_t frames_from_main(const struct backtrace *trace)
{
    const struct frame_info *frames = trace->frames.items;

    for (size_t i = 0; i < trace->frames.count; i++) {
        if (is_named(&frames[i], "main"))
            return i + 1;
        if (i > 1 && is_named(&frames[i], "libc_start_main"))
            return strcmp(frames[i - 1].file, frames[i].file) == 0 ? i - 1 : i;
    }
    return trace->frames.count;
}

static char *write_stack(const struct backtrace *trace)
{
    size_t first = innermost_telling_frame(trace), end = frames_from_main(trace);
    struct buf text = {0};

    for (size_t i = first; i < end; i++) {
        const struct frame_info *frame = &trace->frames.items[i];

        if (mpi_name(frame))
            buf_printf(&text, "%s\n", mpi_name(frame));
        else if (frame->function)
            buf_printf(&text, "%s\n", frame->function);
        else if (i == first || !*frame->file) /* the address would differ from moment to moment */
            buf_printf(&text, "%s\n", *frame->file ? frame->file : "??");
        else
            buf_printf(&text, "%s+%#zx\n", frame->file, frame->offset);
    }
    return buf_take(&text);
}

/* A process in the kernel cannot be stopped, and waiting for each of many would take long. */
static bool take_trace(const struct rank_processes *processes, pid_t pid, struct backtrace *trace,
                       struct error *err)
{
    char place[128];

    if (!is_in_kernel(processes, pid))
        return backtrace_take(pid, trace, err);
    if (procfs_read(place, sizeof place, "/proc/%d/wchan", pid) && !isdigit((unsigned char)*place))
        return error_set(err, "it waits in the kernel, in %s", place);
    return error_set(err, "it waits in the kernel");
}

static char *stack_of(pid_t pid, const struct rank_processes *processes)
{
    pid_t program = uses_mpi(processes, pid) ? pid : find_mpi_descendant(processes, pid, 0),
          next = program ? program : pid;
    struct backtrace trace = {0};
    struct error err;
    bool taken = false;

    for (int depth = 0; next && depth < MAX_WRAPPERS; depth++) {
        backtrace_clear(&trace);
        taken = take_trace(processes, next, &trace, &err);
        next = !program && waits_for_child(&trace) ? first_child(processes, next) : 0;
    }

    char *text = taken ? write_stack(&trace) : xasprintf("(no stack: %s)\n", err.text);
    backtrace_clear(&trace);
    return text;
}

void stacks_take(const struct map *ranks, void (*found)(void *value, char *stack))
{
    struct map families = {0};

    MAP_EACH (rank, ranks)
        map_put(&families, rank->id, xcalloc(1, sizeof(struct rank_processes)));
    procfs_each_below(&families, add_member);
    if (any_in_kernel(&families))
        usleep(SECOND_LOOK_US);
    MAP_EACH (rank, ranks) {
        struct rank_processes *processes = map_get(&families, rank->id);

        found(rank->value, stack_of((pid_t)rank->id, processes));
        VEC_CLEAR(&processes->members);
    }
    map_clear(&families, free);
}
