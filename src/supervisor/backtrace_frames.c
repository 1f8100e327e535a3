/* The part of backtrace.h that needs no libdw. */
#include "supervisor/backtrace.h"

void backtrace_add(struct backtrace *trace, const struct frame_info *frame)
{
    struct frame_info copy = *frame;

    copy.function = frame->function ? xstrdup(frame->function) : NULL;
    copy.file = xstrdup(frame->file);
    copy.line = frame->line ? xstrdup(frame->line) : NULL;
    VEC_PUSH(&trace->frames, copy);
}

void backtrace_clear(struct backtrace *trace)
{
    VEC_EACH (frame, &trace->frames) {
        free(frame->function);
        free(frame->file);
        free(frame->line);
    }
    VEC_CLEAR(&trace->frames);
}
