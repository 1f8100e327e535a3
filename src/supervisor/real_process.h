/* Finds the process that a user means by a rank, behind wrapper scripts. These calls may block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "lib/base/vec.h"
#include "lib/os/procfs.h"

/* A rank's live processes. */
struct process_family {
    VEC(struct procfs_stat) members;
};

struct real_process {
    pid_t first; /* the process that tutti has started */
    /* If no process of the rank has loaded MPI, PMI, PMIx or PyTorch: whether to go down from each that waits
     * for a child, or to stay with the first. */
    bool follow_waits;

    /* The result. */
    pid_t pid;
    bool communicates; /* it has one of those libraries */
    bool doubtful;     /* it has none, and has children */
};

/* For procfs_each_below(). */
void process_family_add(void *family, const struct procfs_stat *stat);
void real_process_find_in(struct real_process *rank, const struct process_family *family);
/* The same for many ranks, whose processes it looks up itself. */
void real_processes_find(struct real_process *ranks, size_t count);
/* Whether it has a child, and waits for one. */
bool real_process_is_wrapper(const struct process_family *family, pid_t pid);
/* The file that the process runs, or "". The caller frees it. */
char *real_process_executable(pid_t pid);
