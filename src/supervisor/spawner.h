/* Starts ranks with vfork, on threads that live as long as they may: they die with them. */
#pragma once

#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "lib/os/program.h"
#include "lib/os/worker.h"

enum {
    SPAWN_EXTRA_FD = 16 /* above the numbers that shell scripts pick for themselves */
};

/* A set of processors or NUMA nodes, as the kernel takes it. */
struct spawn_mask {
    unsigned long *words;
    size_t count; /* 0: none is given */
};

struct spawn_limit {
    int resource;
    rlim_t soft; /* cut to the hard limit */
};

/* What it points to is borrowed until `done`. The process leads a new group and has default signals. */
struct exec_request {
    const char *file, *directory;
    char *const *argv, *const *env;
    int fds[4]; /* become 0, 1, 2 and SPAWN_EXTRA_FD; every other is closed */
    struct spawn_mask cpus, memory;
    int memory_policy; /* MPOL_*; 0: as inherited */
    mode_t umask;
    const struct spawn_limit *limits;
    size_t limit_count;

    /* 0 until the child exists, which may be well before `done`. It stays 0 if it was cancelled in time. */
    _Atomic pid_t pid;
    struct failure failure;

    /* The spawner's own. */
    atomic_bool cancelled, finished;
    volatile int step, errnum;
};

/* `done` gets the spawn, on the loop. A child that has failed must still be waited for. */
void spawner_start(struct worker *spawner, struct exec_request *spawn, task_fn *done);
/* The same on this thread, which the child then dies with. */
void spawner_run(struct exec_request *spawn);
/* Keeps it from starting, or kills it if it is stuck in exec. Only before it has been waited for. */
void spawner_cancel(struct exec_request *spawn);
