/* Finds the daemons among a job's processes, and whom they serve. A daemon is a server that has been cut
 * loose: it no longer descends from a running rank, and it has a session of its own or runs under nohup. */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/map.h"

/* Sets of process ids. A zeroed one is empty. */
struct daemons {
    /* Those that a process outside the job is connected to, such as an ssh control master. A server of
     * terminals, such as tmux, always counts: nothing tells whose terminals it holds. */
    struct idset shared;
    /* These and all that they need: their sessions, their descendants, the readers of their output, and the
     * processes that they talk through, such as ssh's ProxyCommand. */
    struct idset spared;
    /* The other servers of Unix sockets that have sessions of their own, with those sessions. Such a helper,
     * like PyTorch's torch_shm_manager, cleans up after its clients, and so must outlive them. One that still
     * descends from a rank counts only while it has a client in another session. */
    struct idset helpers;
    bool helpers_have_clients;
};

/* `table` is the job's part of procfs_descendants(). `ranks` are the processes that are known to be running
 * ranks' own. */
void daemons_find(const struct map *table, const struct idset *ranks, struct daemons *found);
void daemons_clear(struct daemons *found);
