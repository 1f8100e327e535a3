#include "lib/os/filters.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/os/procfs.h"

struct filter_search {
    struct map table;   /* a process table */
    struct map writers; /* pipe -> the set of those that have it as standard output or error */
};

static void take_process(struct filter_search *search, pid_t pid)
{
    struct procfs_stat process;

    if (!procfs_stat(pid, &process))
        return;
    map_put(&search->table, pid, xmemdup(&process, sizeof process));
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        uint64_t pipe = procfs_pipe(pid, fd);

        if (pipe && !map_get(&search->writers, pipe))
            map_put(&search->writers, pipe, xcalloc(1, sizeof(struct idset)));
        if (pipe)
            idset_add(map_get(&search->writers, pipe), pid);
    }
}

/* Some well-known filters catch a signal only to remove their files before they die of it. */
static bool wants_signal(const struct procfs_stat *process, int signo)
{
    static const char *const filters[] = {"gzip\n",   "pigz\n", "bzip2\n", "pbzip2\n",
                                          "lbzip2\n", "xz\n",   "zstd\n",  "sort\n"};
    char name[32];

    if (!procfs_has_signal(process->caught, signo))
        return false;
    procfs_read(name, sizeof name, "/proc/%d/comm", process->pid);
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        if (strcmp(name, filters[i]) == 0)
            return false;
    return true;
}

void filters_find(const struct idset *pids, int signo, struct filters *found)
{
    struct filter_search search = {0};
    struct idset stages = {0};

    if (idset_count(pids) < 2)
        return;
    IDSET_EACH (pid, pids)
        take_process(&search, (pid_t)pid);
    MAP_EACH (entry, &search.table) {
        const struct idset *writers = map_get(&search.writers, procfs_pipe((pid_t)entry->id, STDIN_FILENO));

        if (!writers)
            continue;
        idset_add(procfs_is_below(&search.table, entry->value, writers) ? &found->readers : &stages,
                  entry->id);
        idset_add_all(&found->writers, writers);
    }
    procfs_add_descendants(&search.table, &found->readers);
    procfs_add_descendants(&search.table, &stages);
    IDSET_EACH (pid, &stages)
        if (!wants_signal(map_get(&search.table, pid), signo))
            idset_add(&found->readers, pid);
    IDSET_EACH (pid, &found->readers)
        idset_remove(&found->writers, pid);
    idset_clear(&stages);
    map_clear(&search.table, free);
    map_clear(&search.writers, idset_free);
}

void filters_clear(struct filters *found)
{
    idset_clear(&found->readers);
    idset_clear(&found->writers);
}
