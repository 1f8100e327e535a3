/* The processes that have been left to this one, their subreaper. */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "lib/base/msec.h"
#include "lib/os/daemons.h"

enum {
    /* What a helper (lib/os/daemons.h) gets after its clients have gone. PyTorch's waits 2 s for new ones. */
    ORPHANS_HELPER_MS = 4000,
    ORPHANS_KILL_TIMEOUT_MS = 5000, /* for a killed process that is stuck in the kernel */
};

/* Whether the main thread, on which it must be called, has a child. Ranks are the children of other threads,
 * so in a supervisor this tells cheaply whether they have left anything behind. */
bool orphans_exist(void);
/* Fills a process table (lib/os/procfs.h) with the live descendants, but for those in `spared` and theirs,
 * and finds the daemons among them. What those need is added to `spared`, and left out too. */
void orphans_list(struct idset *spared, struct daemons *daemons, struct map *table);
/* Takes these processes and their descendants out of a table, and adds the latter to the set. */
void orphans_leave_out(struct map *table, struct idset *pids);
/* Signals a table's processes, and returns how many could be. Another user's cannot. */
size_t orphans_signal(const struct map *table, int signo);
/* The same with SIGKILL. It also goes to their process groups, unless one of the two sets has a member. */
size_t orphans_kill(const struct map *table, const struct idset *spared, const struct idset *helpers);

/* The killing of all orphans, helpers last. Zero it, set `began`, and add to `spared` whom to leave alone. */
struct orphan_sweep {
    msec_t began;
    struct idset spared, helpers;
};

/* Returns whether to repeat it in a moment, which it does for a few seconds at most. */
bool orphans_sweep(struct orphan_sweep *sweep);
/* Repeats it to its end, and waits for the children itself. */
void orphans_sweep_all(struct orphan_sweep *sweep);
void orphans_sweep_clear(struct orphan_sweep *sweep);
