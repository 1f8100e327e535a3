#include "supervisor/signal_ranks.h"
#include "supervisor/gdb_session.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/os/daemons.h"
#include "lib/os/procfs.h"
#include "lib/os/segments.h"
#include "supervisor/job_dirs.h"
#include "supervisor/python_workers.h"
#include "supervisor/state.h"

/* What a filter gets between the end of its input and the signal that its writer got. */
enum {
    FILTER_DELAY_MS = 5000,
    FILTER_KILL_DELAY_MS = 500,
};

/* Maps each live rank's groups to the rank, adds its processes to `known`, and has it forget both. */
static void take_groups(struct supervisor *supervisor, struct map *roots, struct idset *known)
{
    MAP_EACH (entry, &supervisor->worlds) {
        struct supervised_world *world = entry->value;

        for (struct supervised_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
            if (!rank->pid || rank->state >= RANK_DEAD || world->singleton)
                continue;
            map_put(roots, rank->pid, rank);
            IDSET_EACH (group, &rank->groups)
                map_put(roots, group, rank);
            idset_add(known, rank->pid);
            idset_add_all(known, &rank->members);
            rank->shares_groups = false;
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
    struct idset known = {0};

    if (supervisor->scanned || !supervisor->job)
        return;
    supervisor->scanned = true;
    timer_set(supervisor->scan_expiry, 0);
    note_segments(supervisor->job);
    take_groups(supervisor, &roots, &known);
    procfs_descendants(&table);
    daemons_find(&table, &known, &daemons);
    MAP_EACH (entry, &table) {
        const struct procfs_stat *process = entry->value;
        struct supervised_rank *rank = procfs_root_of(&table, &roots, process);

        if (!rank)
            continue;
        if (idset_has(&daemons.helpers, process->pid) || idset_has(&daemons.spared, process->pid)) {
            rank->shares_groups |= process->session == getsid(0);
            if (process->group == rank->pid) /* see supervisor_signal_rank() */
                kill(process->pid, SIGCONT);
            continue;
        }
        idset_add(&rank->members, process->pid);
        if (process->group != rank->pid && process->group != getpgrp())
            idset_add(&rank->groups, process->group);
    }
    daemons_clear(&daemons);
    idset_clear(&known);
    map_clear(&table, free);
    map_clear(&roots, NULL);
}

static bool has_live_process(const struct idset *pids)
{
    struct procfs_stat process;

    IDSET_EACH (pid, pids)
        if (procfs_stat((pid_t)pid, &process) && !process.dead)
            return true;
    return false;
}

bool supervisor_rank_has_members(struct supervised_rank *rank)
{
    if (rank->shares_groups) {
        supervisor_scan_members(rank->world->supervisor);
        return !idset_is_empty(&rank->members);
    }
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

/* A signal such as SIGUSR1 would kill the wrapper of the program that waits for it, so outside the rank's own
 * group it goes only to those that catch it. */
static void signal_member(const struct supervised_rank *rank, pid_t pid, int signo)
{
    struct procfs_stat process;

    if (procfs_stat(pid, &process) && (is_for_every_process(signo) || process.group == rank->pid ||
                                       (signo <= 32 && procfs_has_signal(process.caught, signo))))
        kill(pid, signo);
}

/* The first process comes first, or a script would go on to its next command. */
static void signal_one_by_one(const struct supervised_rank *rank, int signo, const struct idset *except)
{
    if (!rank->reaped)
        kill(rank->pid, signo);
    IDSET_EACH (pid, &rank->members)
        if ((pid_t)pid != rank->pid && !idset_has(except, pid))
            signal_member(rank, (pid_t)pid, signo);
}

/* Whole groups where that spares nobody, since it also reaches a process that was forked after the scan. The
 * nested ones come first: the kernel would continue a paused one whose parent it had just killed. */
static void signal_members(const struct supervised_rank *rank, int signo, const struct idset *except)
{
    if (rank->shares_groups || !idset_is_empty(except) ||
        (!is_for_every_process(signo) && !idset_is_empty(&rank->groups))) {
        signal_one_by_one(rank, signo, except);
        return;
    }
    IDSET_EACH (group, &rank->groups)
        kill(-(pid_t)group, signo);
    if (rank->world->singleton || (kill(-rank->pid, signo) != 0 && !rank->reaped))
        kill(rank->pid, signo);
}

static msec_t filter_delay(const struct supervised_rank *rank)
{
    return rank->filter_signal == SIGKILL ? FILTER_KILL_DELAY_MS : FILTER_DELAY_MS;
}

static void put_off_filters(struct supervised_rank *rank, int signo)
{
    filters_clear(&rank->filters);
    filters_find(&rank->members, signo, &rank->filters);
    rank->filter_signal = signo;
    rank->filters_due = clock_now() + filter_delay(rank);
    if (!idset_is_empty(&rank->filters.readers))
        timer_set(rank->world->supervisor->outlived_timer, 0);
}

static void put_off_workers(struct supervised_rank *rank, struct idset *passed_over)
{
    python_workers_find(&rank->members, &rank->workers);
    MAP_EACH (entry, &rank->workers)
        idset_add(passed_over, entry->id);
    if (rank->workers.count)
        timer_set(rank->world->supervisor->outlived_timer, 0);
}

void supervisor_signal_rank(void *ctx, uint32_t world, uint32_t rank_id, int signo, bool stop)
{
    struct supervised_rank *rank = supervisor_find_rank(ctx, world, rank_id);
    const struct idset nobody = {0};
    struct idset passed_over = {0};

    if (!rank || !rank->pid || (rank->reaped && rank->state != RANK_OUTLIVED))
        return;
    /* When a lease has run out, every moment counts. The scan continues those that are not the rank's. */
    if (signo == SIGSTOP && !rank->world->singleton &&
        !(rank->shares_groups && rank->world->supervisor->scanned))
        kill(-rank->pid, SIGSTOP);
    supervisor_scan_members(ctx); /* before any other signal kills the parents by which they are known */
    rank->killed |= signo == SIGKILL;
    if (stop && !rank->world->supervisor->closing)
        put_off_filters(rank, signo);
    else if (stop)
        filters_clear(&rank->filters);
    if (stop)
        idset_add_all(&passed_over, &rank->filters.readers);
    if (signo == SIGTERM && rank->world->start->spec->torch_env)
        put_off_workers(rank, &passed_over);
    signal_members(rank, signo, &passed_over);
    idset_clear(&passed_over);
    if (signo == SIGKILL)
        gdb_sessions_rank_killed(rank);
    if (stop && signo != SIGKILL) /* a paused process would never act on it */
        signal_members(rank, SIGCONT, &nobody);
}

static bool serve_filters(struct supervised_rank *rank)
{
    if (rank->state >= RANK_DEAD || idset_is_empty(&rank->filters.readers))
        return false;
    if (rank->filter_signal != SIGKILL && has_live_process(&rank->filters.writers))
        rank->filters_due = clock_now() + filter_delay(rank);
    if (clock_now() < rank->filters_due)
        return true;
    supervisor_scan_members(rank->world->supervisor);
    IDSET_EACH (pid, &rank->members) {
        struct procfs_stat process;

        if (rank->filter_signal == SIGKILL || idset_has(&rank->filters.readers, pid) ||
            (procfs_stat((pid_t)pid, &process) && idset_has(&rank->filters.readers, process.parent)))
            kill((pid_t)pid, rank->filter_signal);
    }
    filters_clear(&rank->filters);
    return false;
}

/* A worker that is a filter too gets its signal as one. */
static bool serve_workers(struct supervised_rank *rank)
{
    if (rank->state >= RANK_DEAD)
        return false;
    MAP_EACH (entry, &rank->workers) {
        const struct procfs_stat *program = entry->value;

        if (has_live_process(IDSET_OF(program->pid)))
            continue;
        supervisor_scan_members(rank->world->supervisor);
        if (idset_has(&rank->members, entry->id) && !idset_has(&rank->filters.readers, entry->id))
            kill((pid_t)entry->id, SIGTERM);
        free(map_remove(&rank->workers, entry->id));
    }
    return rank->workers.count;
}

bool supervisor_signal_owed(struct supervisor *supervisor)
{
    bool waiting = false;

    MAP_EACH (entry, &supervisor->worlds) {
        struct supervised_world *world = entry->value;

        for (size_t i = 0; i < world->count; i++) {
            waiting |= serve_filters(&world->ranks[i]);
            waiting |= serve_workers(&world->ranks[i]);
        }
    }
    return waiting;
}
