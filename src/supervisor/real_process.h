/* Finds the process that a user means by a rank, behind wrapper scripts. These calls may block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct real_process {
    pid_t first; /* the process that tutti has started */
    /* If no process of the rank has an MPI library loaded: whether to go down from each that waits for a
     * child, or to stay with the first. */
    bool follow_waits;

    /* The result. */
    pid_t pid;
    bool doubtful; /* it has no MPI library, and has children */
};

void real_processes_find(struct real_process *ranks, size_t count);
/* The file that the process runs, or "". The caller frees it. */
char *real_process_executable(pid_t pid);
