#include "supervisor/signal_ranks.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/os/daemons.h"
#include "lib/os/procfs.h"
#include "lib/os/segments.h"
#include "supervisor/job_dirs.h"
#include "supervisor/leftovers.h"
#include "supervisor/state.h"

/* Maps each live rank's groups to the rank, and has the ranks forget them. */
static void take_groups(struct supervisor *supervisor, struct map *roots)
{
    MAP_EACH (entry, &supervisor->worlds) {
        struct supervised_world *world = entry->value;

        for (struct supervised_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
            if (!rank->pid || rank->state >= RANK_DEAD || world->singleton)
                continue;
            map_put(roots, rank->pid, rank);
            IDSET_EACH (group, &rank->groups)
                map_put(roots, group, rank);
            idset_clear(&rank->groups);
            idset_clear(&rank->members);
        }
    }
}

/* Once the job's processes are dead, nothing shows that these files were theirs. */
static void note_segments(struct supervised_job *job)
{
    struct strv paths = {0};

    segments_find_held(getpid(), &paths);
    for (size_t i = 0; i < paths.count; i++)
        supervisor_job_remove_later(job, paths.items[i], false);
    strv_clear(&paths);
}

/* Daemons are nobody's members: a helper must outlive its clients, and a shared one the job. */
void supervisor_scan_members(struct supervisor *supervisor)
{
    struct map table = {0}, roots = {0};
    struct daemons daemons = {0};

    if (supervisor->scanned || !supervisor->job)
        return;
    supervisor->scanned = true;
    timer_set(supervisor->scan_expiry, 0);
    note_segments(supervisor->job);
    take_groups(supervisor, &roots);
    procfs_descendants(&table);
    daemons_find(&table, &daemons);
    if (!idset_is_empty(&daemons.helper_sessions))
        leftovers_expect_helpers(supervisor->leftovers);
    MAP_EACH (entry, &table) {
        const struct procfs_stat *process = entry->value;
        struct supervised_rank *rank = procfs_root_of(&table, &roots, process);

        if (!rank || idset_has(&daemons.helper_sessions, process->session) ||
            idset_has(&daemons.spared, process->pid))
            continue;
        idset_add(&rank->members, process->pid);
        if (process->group != rank->pid && process->group != getpgrp())
            idset_add(&rank->groups, process->group);
    }
    daemons_clear(&daemons);
    map_clear(&table, free);
    map_clear(&roots, NULL);
}

bool supervisor_rank_has_members(struct supervised_rank *rank)
{
    IDSET_EACH (group, &rank->groups)
        if (kill(-(pid_t)group, 0) != 0)
            idset_remove(&rank->groups, group);
    return !idset_is_empty(&rank->groups) || kill(-rank->pid, 0) == 0;
}

static bool is_for_every_process(int signo)
{
    return signo == SIGTERM || signo == SIGINT || signo == SIGHUP || signo == SIGQUIT || signo == SIGKILL ||
           signo == SIGSTOP || signo == SIGTSTP || signo == SIGCONT;
}

/* A signal such as SIGUSR1 would kill the wrapper of the program that waits for it. */
static void signal_catchers(const struct supervised_rank *rank, int signo)
{
    struct procfs_stat process;

    IDSET_EACH (pid, &rank->members)
        if (procfs_stat((pid_t)pid, &process) && idset_has(&rank->groups, process.group) && signo <= 32 &&
            procfs_has_signal(process.caught, signo))
            kill(process.pid, signo);
}

/* The nested groups come first: the kernel would continue a paused one whose parent it had just killed. */
static void signal_groups(const struct supervised_rank *rank, int signo)
{
    if (is_for_every_process(signo))
        IDSET_EACH (group, &rank->groups)
            kill(-(pid_t)group, signo);
    else if (!idset_is_empty(&rank->groups))
        signal_catchers(rank, signo);
    if (rank->world->singleton || (kill(-rank->pid, signo) != 0 && !rank->reaped))
        kill(rank->pid, signo);
}

void supervisor_signal_rank(void *ctx, uint32_t world, uint32_t rank_id, int signo, bool stop)
{
    struct supervised_rank *rank = supervisor_find_rank(ctx, world, rank_id);

    if (!rank || !rank->pid || (rank->reaped && rank->state != RANK_OUTLIVED))
        return;
    if (signo == SIGSTOP && !rank->world->singleton) /* when a lease has run out, every moment counts */
        kill(-rank->pid, SIGSTOP);
    supervisor_scan_members(ctx); /* before any other signal kills the parents by which they are known */
    rank->killed |= signo == SIGKILL;
    signal_groups(rank, signo);
    if (stop && signo != SIGKILL) /* a paused process would never act on it */
        signal_groups(rank, SIGCONT);
}
