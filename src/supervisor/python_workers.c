#include "supervisor/python_workers.h"

#include "lib/base/strv.h"
#include "lib/os/procfs.h"
#include "supervisor/real_process.h"

static bool is_python(pid_t pid)
{
    char *path = real_process_executable(pid);
    bool found = starts_with(basename(path), "python");

    free(path);
    return found;
}

/* The methods "spawn" and "forkserver" run: python [FLAGS] -c 'from multiprocessing.MODULE import ...' */
static bool runs_multiprocessing(pid_t pid)
{
    static const char sign[] = "\0-c\0from multiprocessing.";
    char command[1024] = "";

    procfs_read(command, sizeof command, "/proc/%d/cmdline", pid);
    return memmem(command, sizeof command, sign, sizeof sign - 1) != NULL;
}

void python_workers_find(const struct idset *pids, struct map *found)
{
    struct map table = {0};
    struct idset started = {0}; /* by a Python program, as its workers */
    struct procfs_stat process;

    IDSET_EACH (pid, pids) {
        if (!procfs_stat((pid_t)pid, &process))
            continue;
        map_put(&table, pid, xmemdup(&process, sizeof process));
        if (idset_has(pids, process.parent) && is_python(process.parent) &&
            (process.only_forked || runs_multiprocessing(process.pid)))
            idset_add(&started, pid);
    }
    MAP_EACH (entry, &table) {
        const struct procfs_stat *program = NULL, *parent;

        for (const struct procfs_stat *at = entry->value; (parent = map_get(&table, at->parent)); at = parent)
            if (idset_has(&started, at->pid))
                program = parent;
        if (program)
            free(map_put(found, entry->id, xmemdup(program, sizeof *program)));
    }
    idset_clear(&started);
    map_clear(&table, free);
}
