/* The processes that have been left to this one, their subreaper. */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/map.h"

/* Whether the main thread, on which it must be called, has a child. Ranks are the children of other threads,
 * so in a supervisor this tells cheaply whether they have left anything behind. */
bool orphans_exist(void);
/* Fills a process table (lib/os/procfs.h) with the live descendants, but for those in `spared` and theirs.
 * Daemons that processes outside the job use (lib/os/daemons.h) are left out too: they are added to `spared`
 * with all that they need, and to `shared` unless that is NULL. */
void orphans_list(struct idset *spared, struct idset *shared, struct map *table);
/* Signals a table's processes, and returns how many could be. Another user's cannot. */
size_t orphans_signal(const struct map *table, int signo);
/* Sends SIGKILL to those that orphans_list() gives. Repeat it until it returns 0. */
size_t orphans_kill(struct idset *spared);
/* Does that, and waits for the children itself, for a few seconds at most. */
void orphans_kill_all(struct idset *spared);
