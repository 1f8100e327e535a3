#include "node/rebind.h"

#include <dirent.h>
#include <hwloc/linux.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/os/procfs.h"

static void rebind_thread(hwloc_topology_t topology, pid_t thread, const struct rebinding *changes,
                          size_t count)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    const struct rebinding *change = changes;
    bool known = hwloc_linux_get_tid_cpubind(topology, thread, cpus) == 0;

    while (change < changes + count && !hwloc_bitmap_isincluded(cpus, change->bound))
        change++;
    if (known && change < changes + count) {
        if (hwloc_bitmap_isequal(cpus, change->from))
            hwloc_bitmap_copy(cpus, change->to);
        hwloc_bitmap_and(cpus, cpus, change->to);
        if (!hwloc_bitmap_iszero(cpus))
            hwloc_linux_set_tid_cpubind(topology, thread, cpus);
    }
    hwloc_bitmap_free(cpus);
}

void rebind_ranks(hwloc_topology_t topology, const struct rebinding *changes, size_t count)
{
    struct map table = {0};

    if (count == 0 || !hwloc_topology_is_thissystem(topology))
        return;
    procfs_descendants(&table);
    MAP_EACH (entry, &table) {
        const struct procfs_stat *process = entry->value;
        char *path = xasprintf("/proc/%d/task", process->pid);
        DIR *threads = process->parent == getpid() ? NULL : opendir(path); /* not supervisors and agents */

        for (const struct dirent *thread; threads && (thread = readdir(threads));)
            if (thread->d_name[0] != '.')
                rebind_thread(topology, (pid_t)strtol(thread->d_name, NULL, 10), changes, count);
        if (threads)
            closedir(threads);
        free(path);
    }
    map_clear(&table, free);
}
