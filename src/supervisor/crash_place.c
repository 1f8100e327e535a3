#include "supervisor/crash_place.h"

#include "lib/os/loop.h"
#include "supervisor/python_stack.h"
#include "supervisor/stack_text.h"
#include "supervisor/symbols.h"

enum {
    MAX_LINES = 14,
    RAISE_FRAMES = 3, /* raise() is among so many innermost frames */
    PY_SPY_TIMEOUT_MS = 1000,
};

static bool is_in_raise(const struct backtrace *trace, size_t first)
{
    for (size_t i = first; i < first + RAISE_FRAMES && i < trace->frames.count; i++)
        if (stack_frame_is(&trace->frames.items[i], "raise") ||
            stack_frame_is(&trace->frames.items[i], "gsignal"))
            return true;
    return false;
}

/* The frame in which the signal came, or 0 if unwinding has not reached it. libdw marks both that frame and
 * the kernel's trampoline just inside it. If a library's handler has raised the signal, an earlier one is the
 * crash. */
static size_t find_fault(const struct backtrace *trace)
{
    size_t fault = 0;

    for (size_t i = 2; i < trace->frames.count && (!fault || is_in_raise(trace, fault)); i++)
        if (trace->frames.items[i].interrupted && trace->frames.items[i - 1].interrupted)
            fault = i;
    return fault;
}

/* A crash inside a library is as a rule its caller's fault. */
static const struct frame_info *find_place(const struct backtrace *trace)
{
    VEC_EACH (frame, &trace->frames)
        if (frame->line && !frame->runtime)
            return frame;
    VEC_EACH (frame, &trace->frames)
        if (!frame->runtime)
            return frame;
    VEC_EACH (frame, &trace->frames)
        if (frame->function)
            return frame;
    return trace->frames.items;
}

static void describe(const struct backtrace *trace, Crash *crash)
{
    const struct frame_info *place = find_place(trace);
    size_t first = 0;
    struct strv lines = {0};

    while (is_in_raise(trace, first + 1)) /* the C library's way of sending a signal */
        first++;
    stack_lines(trace, first, MAX_LINES, &lines);
    crash->place = stack_frame_text(place);
    bool lacks_offset = place == trace->frames.items && !place->function;
    for (size_t i = 0; i < lines.count; i++)
        WIRE_APPEND(crash, backtrace, xstrdup(i == 0 && lacks_offset ? crash->place : lines.items[i]));
    strv_clear(&lines);
}

void crash_place_find(pid_t pid, pid_t thread, Crash *crash)
{
    struct symbols *symbols = symbols_new(true);
    struct backtrace whole = {0}, trace = {0};
    struct error ignored;

    backtrace_take_threads(symbols, pid, &thread, 1, &whole, &ignored);
    for (size_t i = find_fault(&whole); i && i < whole.frames.count; i++)
        backtrace_add(&trace, &whole.frames.items[i]);
    free(python_stack_merge(pid, &thread, 1, &trace, clock_now() + PY_SPY_TIMEOUT_MS));
    if (trace.frames.count)
        describe(&trace, crash);
    backtrace_clear(&trace);
    backtrace_clear(&whole);
    symbols_release(symbols);
}
