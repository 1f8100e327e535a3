#include "supervisor/reap.h"

#include <signal.h>
#include <sys/wait.h>

#include "lib/os/oom.h"
#include "lib/os/procfs.h"
#include "supervisor/cleared_env.h"
#include "supervisor/crashes.h"
#include "supervisor/error_file.h"
#include "supervisor/leftovers.h"
#include "supervisor/pmi_sockets.h"
#include "supervisor/profile.h"
#include "supervisor/signal_ranks.h"
#include "supervisor/state.h"
#include "supervisor/stdout.h"

enum {
    REVIEW_INTERVAL_MS = 100,    /* a process whose parent lives tells nobody here when it ends */
    BATCH_SIGNAL_SPREAD_MS = 250 /* a batch system signals one process after the other */
};

bool supervisor_is_ending(void *ctx, uint32_t world, uint32_t rank_id)
{
    const struct supervised_rank *rank = supervisor_find_rank(ctx, world, rank_id);
    struct procfs_stat stat;

    return rank->reaped || (procfs_stat(rank->pid, &stat) && stat.ending);
}

static uint64_t milliseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000 + time.tv_usec / 1000;
}

void supervisor_note_death(struct supervised_rank *rank, int status, const struct rusage *usage)
{
    Exit *exit = &rank->exit;

    rank->reaped = true;
    rank->died = clock_now();
    exit->code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    exit->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    exit->dumped_core = WIFSIGNALED(status) && WCOREDUMP(status);
    exit->max_rss_kb = usage->ru_maxrss;
    exit->cpu_ms = milliseconds(usage->ru_utime) + milliseconds(usage->ru_stime);
    /* A shell gives its child's SIGKILL as a status. */
    if (!rank->killed && (exit->signal == SIGKILL || exit->code == STATUS_SIGNAL + SIGKILL))
        exit->out_of_memory = oom_explains(rank->world->supervisor->oom, exit->signal ? rank->pid : 0,
                                           rank->died, &exit->memory_limit);
}

void supervisor_orphan_reaped(struct supervisor *supervisor, pid_t pid, const struct rusage *usage)
{
    MAP_EACH (entry, &supervisor->worlds) {
        struct supervised_world *world = entry->value;

        for (struct supervised_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
            if (!idset_remove(&rank->members, pid))
                continue;
            if ((uint64_t)usage->ru_maxrss > rank->orphans_rss_kb)
                rank->orphans_rss_kb = usage->ru_maxrss;
            rank->orphans_cpu_ms += milliseconds(usage->ru_utime) + milliseconds(usage->ru_stime);
        }
    }
}

/* A wrapper script dies of the signal at once, or leaves through its trap, while the program under it may be
 * writing a checkpoint. */
static bool is_outlived(struct supervised_rank *rank)
{
    const struct supervisor *supervisor = rank->world->supervisor;
    int signo = (int)rank->exit.signal,
        stop = local_job_stop_signal(supervisor->local, rank->world->id, rank->id);
    bool by_tutti = signo == stop || rank->killed || (!signo && stop == SIGTERM);
    bool by_batch = signo == SIGTERM && supervisor->identity.in_allocation &&
                    (supervisor->wind_down.terminated || clock_now() - rank->died < BATCH_SIGNAL_SPREAD_MS);

    return (stop ? by_tutti : by_batch) && !rank->ignores_signal && !rank->world->singleton &&
           supervisor_rank_has_members(rank);
}

void supervisor_rank_died(struct supervised_rank *rank)
{
    struct supervisor *supervisor = rank->world->supervisor;

    if (is_outlived(rank)) {
        rank->state = RANK_OUTLIVED;
        LIST_INSERT_HEAD(&supervisor->outlived, rank, link);
        timer_set(supervisor->outlived_timer, 0);
        return;
    }
    rank->state = RANK_DEAD;
    if (!rank->world->unstarted)
        supervisor_report_exit(rank);
}

void supervisor_rank_reaped(void *rank, pid_t pid, int status, const struct rusage *usage)
{
    supervisor_note_death(rank, status, usage);
    supervisor_rank_died(rank);
}

/* A script's background commands ignore the keyboard's signals, and would only sit out the grace period. */
static bool rest_ignores_signal(const struct supervised_rank *rank)
{
    int signo = (int)rank->exit.signal;
    struct procfs_stat process;

    if (signo != SIGINT && signo != SIGHUP && signo != SIGQUIT)
        return false;
    supervisor_scan_members(rank->world->supervisor);
    bool filters = false, others = false;

    IDSET_EACH (pid, &rank->members) {
        if (!procfs_stat((pid_t)pid, &process))
            continue;
        bool is_filter = idset_has(&rank->filters.readers, pid);

        if (!is_filter && !procfs_has_signal(process.ignored, signo))
            return false;
        *(is_filter ? &filters : &others) = true;
    }
    return others || !filters;
}

void supervisor_review_outlived(void *ctx)
{
    struct supervisor *supervisor = ctx;

    for (struct supervised_rank *rank = LIST_FIRST(&supervisor->outlived), *next; rank; rank = next) {
        next = LIST_NEXT(rank, link);
        rank->ignores_signal = rest_ignores_signal(rank);
        if (!is_outlived(rank)) {
            LIST_REMOVE(rank, link);
            rank->state = RANK_DEAD;
            if (!rank->world->unstarted)
                supervisor_report_exit(rank);
        }
    }
    if (supervisor_signal_owed(supervisor) || !LIST_EMPTY(&supervisor->outlived))
        timer_set(supervisor->outlived_timer, clock_now() + REVIEW_INTERVAL_MS);
}

void supervisor_report_exit(struct supervised_rank *rank)
{
    struct supervisor *supervisor = rank->world->supervisor;
    Exit *exit = &rank->exit;

    rank->state = RANK_REPORTED;
    exit->world = rank->world->id;
    exit->rank = rank->id;
    exit->cpu_ms += rank->orphans_cpu_ms;
    Profile *profile = exit->profile = profiler_take(rank);
    if (rank->orphans_rss_kb > exit->max_rss_kb)
        exit->max_rss_kb = rank->orphans_rss_kb;
    leftovers_rank_ended(supervisor->leftovers,
                         rank->pid && !rank->killed &&
                             !local_job_stop_signal(supervisor->local, exit->world, exit->rank));
    supervisor_drain_output(rank);
    if (--rank->world->unreported == 0)
        supervisor_preload_report(rank);
    supervisor_pmi_close(rank);
    pmix_service_rank_ended(supervisor->pmix, exit->world, exit->rank);
    cleared_env_rank_ended(rank);
    exit->last_errors = supervisor_unread_errors(rank);
    LastWords *recorded = exit->last_words = error_file_read(rank);
    Crash *crash = exit->crash = crashes_take(rank);
    local_job_rank_ended(supervisor->local, exit, clock_now());
    wire_free(recorded);
    wire_free(crash);
    wire_free(profile);
    supervisor_rearm(supervisor);
}
