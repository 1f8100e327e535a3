/* Signals a rank's processes, and finds out how it has ended. */
#include <signal.h>
#include <sys/wait.h>

#include "daemon/host_state.h"
#include "os/oom.h"
#include "os/procfs.h"

enum {
    BATCH_SIGNAL_SPREAD = 250 /* a batch system signals one process after the other */
};

void host_signal(void *ctx, uint32_t world, uint32_t rank_id, int signo, bool stop)
{
    struct host_rank *rank = host_find(ctx, world, rank_id);

    if (!rank || !rank->pid || (rank->reaped && rank->state != HOST_RANK_OUTLIVED))
        return;
    rank->killed |= signo == SIGKILL;
    if (rank->world->singleton || (kill(-rank->pid, signo) != 0 && !rank->reaped))
        kill(rank->pid, signo);
    if (stop && signo != SIGKILL) /* a paused process would never act on it */
        kill(rank->world->singleton ? rank->pid : -rank->pid, SIGCONT);
}

bool host_is_ending(void *ctx, uint32_t world, uint32_t rank_id)
{
    const struct host_rank *rank = host_find(ctx, world, rank_id);
    struct procfs_stat stat;

    return rank->reaped || (procfs_stat(rank->pid, &stat) && stat.ending);
}

static uint64_t milliseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000 + time.tv_usec / 1000;
}

void host_note_death(struct host_rank *rank, int status, const struct rusage *usage)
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
        exit->out_of_memory = oom_explains(rank->world->host->oom, exit->signal ? rank->pid : 0, rank->died,
                                           &exit->memory_limit);
}

/* A wrapper script dies of the signal at once, while the program under it may be writing a checkpoint. */
static bool is_outlived(const struct host_rank *rank)
{
    const struct host *host = rank->world->host;
    int signo = (int)rank->exit.signal, stop = node_stop_signal(host->node, rank->world->id, rank->id);
    bool by_batch = signo == SIGTERM && host->identity.in_allocation &&
                    (host->terminated || clock_now() - rank->died < BATCH_SIGNAL_SPREAD);

    return (stop ? signo == stop : by_batch) && !rank->killed && !rank->unheeded && kill(-rank->pid, 0) == 0;
}

void host_rank_died(struct host_rank *rank)
{
    struct host *host = rank->world->host;

    if (is_outlived(rank)) {
        rank->state = HOST_RANK_OUTLIVED;
        LIST_INSERT_HEAD(&host->outlived, rank, link);
        alarm_set(host->leftover_alarm, 0);
        return;
    }
    rank->state = HOST_RANK_DEAD;
    if (!rank->world->unanswered)
        host_report(rank);
}

void host_rank_reaped(void *rank, pid_t pid, int status, const struct rusage *usage)
{
    host_note_death(rank, status, usage);
    host_rank_died(rank);
}

static void note_heed(void *arg, const struct procfs_stat *stat)
{
    struct host_rank *rank = arg;

    rank->unheeded &= stat->ending || procfs_has_signal(stat->ignored, (int)rank->exit.signal);
}

/* A script's background commands ignore the keyboard's signals, and would only sit out the grace period. */
static void find_unheeded(struct host *host)
{
    struct map groups = {0};

    for (struct host_rank *rank = LIST_FIRST(&host->outlived); rank; rank = LIST_NEXT(rank, link))
        if (rank->exit.signal != SIGTERM) {
            rank->unheeded = true;
            map_put(&groups, rank->pid, rank);
        }
    if (groups.count)
        procfs_each_below(&groups, note_heed);
    map_clear(&groups, NULL);
}

bool host_review_outlived(struct host *host)
{
    find_unheeded(host);
    for (struct host_rank *rank = LIST_FIRST(&host->outlived), *next; rank; rank = next) {
        next = LIST_NEXT(rank, link);
        if (!is_outlived(rank)) {
            LIST_REMOVE(rank, link);
            host_rank_died(rank);
        }
    }
    return !LIST_EMPTY(&host->outlived);
}

void host_report(struct host_rank *rank)
{
    struct host *host = rank->world->host;
    Exit *exit = &rank->exit;

    rank->state = HOST_RANK_REPORTED;
    exit->world = rank->world->id;
    exit->rank = rank->id;
    host_pump(rank);
    if (--rank->world->unreported == 0)
        host_preload_report(rank);
    host_pmi_close(rank);
    pmix_service_rank_ended(host->pmix, exit->world, exit->rank);
    host_input_close(rank);
    exit->last_errors = host_unread_errors(rank);
    node_rank_ended(host->node, exit, clock_now());
    host_rearm(host);
}
