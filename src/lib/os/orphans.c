#include "lib/os/orphans.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/os/daemons.h"
#include "lib/os/loop.h"
#include "lib/os/procfs.h"

enum {
    KILL_TIMEOUT_MS = 5000 /* for a killed process that is stuck in the kernel */
};

static bool has_child(int flags)
{
    siginfo_t info;

    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | flags) == 0;
}

bool orphans_exist(void)
{
    return has_child(__WNOTHREAD);
}

static bool is_below(const struct map *table, const struct procfs_stat *process,
                     const struct idset *ancestors)
{
    for (size_t steps = 0; process && steps <= table->count;
         steps++, process = map_get(table, process->parent))
        if (idset_has(ancestors, process->pid))
            return true;
    return false;
}

static void leave_out(struct map *table, const struct idset *spared)
{
    struct idset out = {0};

    MAP_EACH (entry, table)
        if (((const struct procfs_stat *)entry->value)->dead || is_below(table, entry->value, spared))
            idset_add(&out, entry->id);
    IDSET_EACH (pid, &out)
        free(map_remove(table, pid));
    idset_clear(&out);
}

void orphans_list(struct idset *spared, struct idset *shared, struct map *table)
{
    struct daemons daemons = {0};

    procfs_descendants(table);
    leave_out(table, spared);
    daemons_find(table, &daemons);
    idset_add_all(spared, &daemons.spared);
    if (shared)
        idset_add_all(shared, &daemons.shared);
    leave_out(table, spared);
    daemons_clear(&daemons);
}

size_t orphans_signal(const struct map *table, int signo)
{
    size_t count = 0;

    MAP_EACH (entry, table)
        count += kill((pid_t)entry->id, signo) == 0;
    return count;
}

static bool has_member(pid_t group, const struct idset *pids)
{
    IDSET_EACH (pid, pids)
        if (getpgid((pid_t)pid) == group)
            return true;
    return false;
}

size_t orphans_kill(struct idset *spared)
{
    struct map table = {0};
    struct idset groups = {0};

    orphans_list(spared, NULL, &table);
    size_t count = orphans_signal(&table, SIGKILL);
    /* Whole groups too, or a process that keeps forking and exiting would stay a step ahead. */
    MAP_EACH (entry, &table)
        idset_add(&groups, ((const struct procfs_stat *)entry->value)->group);
    IDSET_EACH (group, &groups)
        if (group > 1 && (pid_t)group != getpgrp() && !has_member((pid_t)group, spared))
            kill(-(pid_t)group, SIGKILL);
    idset_clear(&groups);
    map_clear(&table, free);
    return count;
}

void orphans_kill_all(struct idset *spared)
{
    msec_t deadline = clock_now() + KILL_TIMEOUT_MS;

    for (useconds_t pause = 250; has_child(0) && clock_now() < deadline;
         pause += pause < 20000 ? pause / 2 : 0) {
        size_t killed = orphans_kill(spared);

        if (killed)
            usleep(pause);
        while (waitpid(-1, NULL, WNOHANG) > 0)
            killed++;
        if (!killed)
            return;
    }
}
