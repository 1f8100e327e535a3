/* Turns many snapshots of the same processes into function names, cheaply: a process's unwinding tables are
 * read once, and a file's symbols once for all processes. libdw is loaded on first use. */
#pragma once

#include "lib/base/vec.h"
#include "supervisor/snapshot.h"

/* What all processes share. */
struct unwinder;
/* One process, with the files that it had mapped when this was made. */
struct unwound_process;

/* Its strings live as long as the process's struct unwound_process. */
struct unwound_frame {
    const char *file;   /* the program or library, without its directory; NULL outside the known ones */
    const char *symbol; /* as the linker has it; may be NULL */
    uint64_t address;   /* within the calling instruction, in all frames but the innermost */
};

struct unwound_stack {
    VEC(struct unwound_frame) frames; /* innermost first */
};

/* NULL if elfutils is not installed. */
struct unwinder *unwinder_new(void);
/* After its processes. */
void unwinder_free(struct unwinder *unwinder);
/* NULL if it has ended or may not be read. */
struct unwound_process *unwinder_open(struct unwinder *unwinder, pid_t pid);
void unwinder_close(struct unwound_process *process);
/* Replaces the frames in `stack`. */
void unwinder_walk(struct unwound_process *process, const struct snapshot *snapshot,
                   struct unwound_stack *stack);
