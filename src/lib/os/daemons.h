/* Finds the daemons among a job's processes, and whom they serve. A daemon is a process outside the caller's
 * session that listens on a socket. */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/map.h"

/* Sets of process ids. A zeroed one is empty. */
struct daemons {
    /* Those that a process outside the job is connected to, such as an ssh control master. A server of
     * terminals, such as tmux, always counts: nothing tells whose terminals it holds. */
    struct idset shared;
    /* These and all that they need: their sessions, their descendants, and the processes at the other ends of
     * their pipes, such as ssh's ProxyCommand. */
    struct idset spared;
    /* The sessions of those that serve other processes of the job on a Unix socket. Such a helper, like
     * PyTorch's torch_shm_manager, cleans up after its clients, and so must outlive them. */
    struct idset helper_sessions;
};

/* `table` is the job's part of procfs_descendants(). */
void daemons_find(const struct map *table, struct daemons *found);
void daemons_clear(struct daemons *found);
