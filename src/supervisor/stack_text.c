#include "supervisor/stack_text.h"

#include "supervisor/symbol_names.h"

enum {
    OUTER_LINES = 3 /* kept of a stack that is too long */
};

bool stack_frame_is(const struct frame_info *frame, const char *name)
{
    return frame->function && strcmp(frame->function + strspn(frame->function, "_"), name) == 0;
}

static bool is_of_mpi(const struct frame_info *frame)
{
    return starts_with(frame->file, "libmpi");
}

/* Outside MPI's libraries, a name such as mpi_setup is the user's. */
static char *mpi_name(const struct frame_info *frame)
{
    const char *name = frame->function;

    if (!name || !(is_of_mpi(frame) || starts_with(name + (*name == 'P'), "MPI")))
        return NULL;
    return symbol_mpi_name(name);
}

static bool is_mpi_call(const struct frame_info *frame)
{
    char *name = mpi_name(frame);
    bool found = name != NULL;

    free(name);
    return found;
}

char *stack_frame_text(const struct frame_info *frame)
{
    char *name = mpi_name(frame);

    if (name)
        return name;
    if (frame->function && frame->line)
        return xasprintf("%s (%s)", frame->function, frame->line);
    if (frame->function)
        return xstrdup(frame->function);
    if (frame->runtime || !*frame->file)
        return xstrdup(*frame->file ? frame->file : "??");
    return xasprintf("%s+%#zx", frame->file, frame->offset);
}

/* Inside an MPI call, ranks spin through many functions: only the call tells where they are. A call that
 * ends in a jump leaves no frame, and then the library's outermost one stands for it. */
static size_t innermost_telling_frame(const struct backtrace *trace, size_t first)
{
    for (size_t i = trace->frames.count; i-- > first;)
        if (is_mpi_call(&trace->frames.items[i]))
            return i;
    for (size_t i = trace->frames.count; i-- > first;)
        if (is_of_mpi(&trace->frames.items[i]))
            return i;
    return first;
}

static bool is_of_libc(const struct frame_info *frame)
{
    return starts_with(frame->file, "libc.") || starts_with(frame->file, "libc-") ||
           starts_with(frame->file, "libpthread");
}

/* Leaves out the code that starts a program or a thread. */
static size_t telling_end(const struct backtrace *trace)
{
    const struct frame_info *frames = trace->frames.items;
    size_t end = trace->frames.count;

    for (size_t i = 0; i < trace->frames.count; i++) {
        bool is_main = stack_frame_is(&frames[i], "main") && *frames[i].file; /* and not Python's */

        if (stack_frame_is(&frames[i], "MAIN"))
            return i + 1;
        if (is_main) /* gfortran's own calls the PROGRAM */
            return i && frames[i].line && strcasestr(frames[i].line, ".f") ? i : i + 1;
        if (i > 1 && stack_frame_is(&frames[i], "libc_start_main")) {
            end = i;
            break;
        }
    }
    while (end > 1 && is_of_libc(&frames[end - 1]))
        end--;
    return end;
}

/* The innermost address would differ from moment to moment. */
static char *line_of(const struct frame_info *frame, bool innermost)
{
    return innermost && !frame->function && *frame->file ? xstrdup(frame->file) : stack_frame_text(frame);
}

void stack_lines(const struct backtrace *trace, size_t first, size_t most, struct strv *lines)
{
    size_t start = innermost_telling_frame(trace, first), end = telling_end(trace);
    struct strv all = {0};

    for (size_t i = start; i < end || (i == start && i < trace->frames.count); i++) {
        const struct frame_info *frame = &trace->frames.items[i];
        char *line = line_of(frame, i == start);
        const char *last = all.count ? all.items[all.count - 1] : "";
        bool recurs = strcmp(last, "...") == 0 && strcmp(all.items[all.count - 2], line) == 0;

        if (strcmp(last, line) == 0 && !frame->runtime)
            strv_add(&all, "...");
        else if (strcmp(last, line) != 0 && !recurs)
            strv_add(&all, line);
        free(line);
    }
    for (size_t i = 0; i < all.count; i++)
        if (all.count <= most || i + OUTER_LINES + 1 < most || i + OUTER_LINES >= all.count)
            strv_add(lines, all.items[i]);
        else if (i + OUTER_LINES + 1 == most)
            strv_add(lines, "...");
    strv_clear(&all);
}

static bool waits_for_work(const struct backtrace *trace)
{
    static const char *const calls[] = {
        "pthread_cond_wait",
        "pthread_cond_timedwait",
        "pthread_cond_clockwait",
        "sem_wait",
        "syscall",
        "poll",
        "ppoll",
        "select",
        "epoll_wait",
        "epoll_pwait",
        "accept",
        "accept4",
        "sigtimedwait",
        "sched_yield",
    };

    VEC_EACH (frame, &trace->frames)
        for (size_t i = 0; frame->runtime && i < COUNT_OF(calls); i++)
            if (stack_frame_is(frame, calls[i]))
                return true;
    return false;
}

static bool is_of_openmp(const struct frame_info *frame)
{
    return starts_with(frame->file, "libgomp") || starts_with(frame->file, "libomp") ||
           starts_with(frame->file, "libiomp");
}

bool stack_is_telling(const struct backtrace *trace)
{
    bool idle = waits_for_work(trace);

    for (size_t i = 0, end = telling_end(trace); i < end; i++) {
        const struct frame_info *frame = &trace->frames.items[i];
        bool of_unknown_library = !frame->line && strstr(frame->file, ".so");

        /* A parallel region that ends in a jump, as to sleep(), leaves no frame of the user's. */
        if (!idle && is_of_openmp(frame) && !is_of_openmp(trace->frames.items))
            return true;
        if (is_mpi_call(frame) || !(frame->runtime || (idle && of_unknown_library)))
            return true;
    }
    return false;
}
