#include "lib/os/orphans.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/os/loop.h"
#include "lib/os/procfs.h"

static bool has_child(int flags)
{
    siginfo_t info;

    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | flags) == 0;
}

bool orphans_exist(void)
{
    return has_child(__WNOTHREAD);
}

void orphans_leave_out(struct map *table, struct idset *pids)
{
    procfs_add_descendants(table, pids);
    MAP_EACH (entry, table)
        if (((const struct procfs_stat *)entry->value)->dead || idset_has(pids, entry->id))
            free(map_remove(table, entry->id));
}

void orphans_list(struct idset *spared, struct daemons *daemons, struct map *table)
{
    procfs_descendants(table);
    IDSET_EACH (pid, spared) /* its id may be used again */
        if (kill((pid_t)pid, 0) != 0 && errno == ESRCH)
            idset_remove(spared, pid);
    orphans_leave_out(table, spared);
    daemons_find(table, &(struct idset){0}, daemons);
    idset_add_all(spared, &daemons->spared);
    orphans_leave_out(table, spared);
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

size_t orphans_kill(const struct map *table, const struct idset *spared, const struct idset *helpers)
{
    struct idset groups = {0};
    size_t count = orphans_signal(table, SIGKILL);

    /* Whole groups too, or a process that keeps forking and exiting would stay a step ahead. */
    MAP_EACH (entry, table)
        idset_add(&groups, ((const struct procfs_stat *)entry->value)->group);
    IDSET_EACH (group, &groups)
        if (group > 1 && (pid_t)group != getpgrp() && !has_member((pid_t)group, spared) &&
            !has_member((pid_t)group, helpers))
            kill(-(pid_t)group, SIGKILL);
    idset_clear(&groups);
    return count;
}

bool orphans_sweep(struct orphan_sweep *sweep)
{
    msec_t age = clock_now() - sweep->began;
    struct daemons daemons = {0};
    struct map table = {0};

    orphans_list(&sweep->spared, &daemons, &table);
    size_t all = table.count;

    idset_add_all(&sweep->helpers, &daemons.helpers);
    if (age >= ORPHANS_HELPER_MS)
        idset_clear(&sweep->helpers);
    orphans_leave_out(&table, &sweep->helpers);
    bool more = orphans_kill(&table, &sweep->spared, &sweep->helpers) || table.count < all;

    IDSET_EACH (pid, &daemons.helpers) /* it may have been paused with the ranks */
        kill((pid_t)pid, SIGCONT);
    daemons_clear(&daemons);
    map_clear(&table, free);
    return more && age < ORPHANS_HELPER_MS + ORPHANS_KILL_TIMEOUT_MS;
}

void orphans_sweep_all(struct orphan_sweep *sweep)
{
    for (useconds_t pause = 250; has_child(0); pause += pause < 50000 ? pause / 2 : 0) {
        bool more = orphans_sweep(sweep);

        if (more)
            usleep(pause);
        while (waitpid(-1, NULL, WNOHANG) > 0)
            more = true;
        if (!more || clock_now() >= sweep->began + ORPHANS_HELPER_MS + ORPHANS_KILL_TIMEOUT_MS)
            return;
    }
}

void orphans_sweep_clear(struct orphan_sweep *sweep)
{
    idset_clear(&sweep->spared);
    idset_clear(&sweep->helpers);
}
