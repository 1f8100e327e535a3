#include "supervisor/leftovers.h"

#include <signal.h>
#include <stdlib.h>

#include "lib/os/orphans.h"
#include "lib/os/procfs.h"
#include "supervisor/job_dirs.h"
#include "supervisor/signal_ranks.h"
#include "supervisor/state.h"
#include "supervisor/workload.h"

enum {
    PERIOD_MS = 5000, /* they get one, and another for each in which one of them has worked */
    LOOK_INTERVAL_MS = 250,
    KILL_INTERVAL_MS = 20,
    KILL_TIMEOUT_MS = 5000,
    MAX_NAMED = 16,
};

enum leftovers_phase {
    LEFTOVERS_NONE,
    LEFTOVERS_KEPT, /* ranks of the job still run, and may need them */
    LEFTOVERS_AWAITED,
    LEFTOVERS_TERMINATED,
    LEFTOVERS_KILLED,
};

struct leftovers {
    struct supervisor *supervisor;
    struct timer *timer;
    enum leftovers_phase phase;
    bool rank_ended_by_itself, has_helpers, told_working;
    msec_t since;         /* the start of the phase */
    msec_t linger, grace; /* how long the phases AWAITED and TERMINATED may last */
    struct workload workload;
    struct idset spared;
    struct map paused; /* a process table */
};

static void tell(const struct leftovers *leftovers, Leftovers__News news, const struct idset *pids)
{
    bool still_there = news == LEFTOVERS__NEWS__SHARED || news == LEFTOVERS__NEWS__UNKILLABLE;
    struct strv commands = {0};

    IDSET_EACH (pid, pids) {
        char *command = commands.count < MAX_NAMED ? procfs_command((pid_t)pid) : xstrdup("");

        if (*command && still_there)
            strv_addf(&commands, "'%s' (pid %u)", command, pid);
        else if (*command)
            strv_addf(&commands, "'%s'", command);
        free(command);
    }
    if (commands.count || news == LEFTOVERS__NEWS__PRESENT)
        supervisor_send(leftovers->supervisor,
                        &(Leftovers){WIRE(leftovers), .job = leftovers->supervisor->job->id, .news = news,
                                     .n_commands = commands.count, .commands = commands.items}
                             .base);
    strv_clear(&commands);
}

static void tell_of_all(const struct leftovers *leftovers, Leftovers__News news, const struct map *table)
{
    struct idset pids = {0};

    MAP_EACH (entry, table)
        idset_add(&pids, entry->id);
    tell(leftovers, news, &pids);
    idset_clear(&pids);
}

static void enter(struct leftovers *leftovers, enum leftovers_phase phase)
{
    leftovers->phase = phase;
    leftovers->since = clock_now();
}

/* May free the job's worlds. */
static void finish(struct leftovers *leftovers)
{
    enter(leftovers, LEFTOVERS_NONE);
    timer_set(leftovers->timer, MSEC_NEVER);
    local_job_set_leftovers(leftovers->supervisor->local, false, clock_now());
    supervisor_rearm(leftovers->supervisor);
}

/* A process that waits for the reader of the job's output is not to blame for being idle. */
static bool deserve_more_time(struct leftovers *leftovers, const struct map *table, msec_t now)
{
    struct idset busy = {0};

    if (now >= leftovers->since + leftovers->linger)
        return false;
    if (!leftovers->workload.samples)
        workload_begin(&leftovers->workload, table, now);
    workload_sample(&leftovers->workload, table);
    if (now < leftovers->workload.began + PERIOD_MS)
        return true;
    workload_find_busy(&leftovers->workload, table, now, &busy);
    workload_clear(&leftovers->workload);
    bool working = !idset_is_empty(&busy);
    if (working && !leftovers->told_working)
        tell(leftovers, LEFTOVERS__NEWS__WORKING, &busy);
    leftovers->told_working |= working;
    idset_clear(&busy);
    return working || local_job_holds_output_back(leftovers->supervisor->local);
}

/* Takes the next step if it is due. Returns whether any is left that is worth waiting for. */
static bool advance(struct leftovers *leftovers, const struct map *table, msec_t now)
{
    if (leftovers->phase == LEFTOVERS_AWAITED && !deserve_more_time(leftovers, table, now)) {
        enter(leftovers, LEFTOVERS_TERMINATED);
        if (leftovers->grace) {
            tell_of_all(leftovers, LEFTOVERS__NEWS__STOPPED, table);
            orphans_signal(table, SIGTERM);
            orphans_signal(table, SIGCONT);
        }
    }
    if (leftovers->phase == LEFTOVERS_TERMINATED && clock_now() >= leftovers->since + leftovers->grace) {
        enter(leftovers, LEFTOVERS_KILLED);
        tell_of_all(leftovers, LEFTOVERS__NEWS__KILLED, table);
    }
    if (leftovers->phase != LEFTOVERS_KILLED)
        return true;
    if (orphans_kill(&leftovers->spared) && now < leftovers->since + KILL_TIMEOUT_MS)
        return true;
    tell_of_all(leftovers, LEFTOVERS__NEWS__UNKILLABLE, table);
    return false;
}

static void look(void *ctx)
{
    struct leftovers *leftovers = ctx;
    struct idset shared = {0};
    struct map table = {0};

    if (leftovers->paused.count) { /* SIGTERM would continue them */
        timer_set(leftovers->timer, clock_now() + LOOK_INTERVAL_MS);
        return;
    }
    orphans_list(&leftovers->spared, &shared, &table);
    tell(leftovers, LEFTOVERS__NEWS__SHARED, &shared);
    /* A process that forks and exits during a scan hides its child from it. */
    bool hidden = !table.count && idset_is_empty(&leftovers->spared) && orphans_exist();
    if (hidden || (table.count && advance(leftovers, &table, clock_now())))
        timer_set(leftovers->timer,
                  clock_now() + (leftovers->phase == LEFTOVERS_KILLED ? KILL_INTERVAL_MS : LOOK_INTERVAL_MS));
    else
        finish(leftovers);
    idset_clear(&shared);
    map_clear(&table, free);
}

struct leftovers *leftovers_new(struct supervisor *supervisor)
{
    struct leftovers *leftovers = xmalloc(sizeof *leftovers);

    *leftovers =
        (struct leftovers){.supervisor = supervisor, .timer = timer_new(supervisor->loop, look, leftovers)};
    return leftovers;
}

void leftovers_reset(struct leftovers *leftovers)
{
    workload_clear(&leftovers->workload);
    map_clear(&leftovers->paused, free);
    timer_set(leftovers->timer, MSEC_NEVER);
    *leftovers = (struct leftovers){
        .supervisor = leftovers->supervisor, .timer = leftovers->timer, .spared = leftovers->spared};
}

void leftovers_free(struct leftovers *leftovers)
{
    workload_clear(&leftovers->workload);
    map_clear(&leftovers->paused, free);
    idset_clear(&leftovers->spared);
    timer_free(leftovers->timer);
    free(leftovers);
}

void leftovers_rank_ended(struct leftovers *leftovers, bool by_itself)
{
    leftovers->rank_ended_by_itself |= by_itself;
    if (leftovers->phase != LEFTOVERS_NONE || !orphans_exist())
        return;
    enter(leftovers, LEFTOVERS_KEPT);
    tell(leftovers, LEFTOVERS__NEWS__PRESENT, &(struct idset){0});
    local_job_set_leftovers(leftovers->supervisor->local, true, clock_now());
}

void leftovers_expect_helpers(struct leftovers *leftovers)
{
    leftovers->has_helpers = true;
}

void leftovers_orphan_reaped(struct leftovers *leftovers)
{
    if (leftovers->phase != LEFTOVERS_NONE && !orphans_exist())
        finish(leftovers);
}

void leftovers_linger(struct leftovers *leftovers, const Linger *linger)
{
    if (leftovers->phase == LEFTOVERS_NONE)
        return;
    if (leftovers->phase == LEFTOVERS_KEPT)
        enter(leftovers, LEFTOVERS_AWAITED);
    leftovers->grace = (msec_t)linger->grace_ms;
    leftovers->linger = leftovers->rank_ended_by_itself ? (msec_t)linger->linger_ms : 0;
    if (leftovers->has_helpers && leftovers->grace)
        leftovers->linger = msec_max(leftovers->linger, PERIOD_MS);
    timer_set(leftovers->timer, 0);
}

void leftovers_set_paused(struct leftovers *leftovers, bool paused)
{
    struct idset spared = {0}, members = {0};
    struct map table = {0};

    if (!paused) {
        orphans_signal(&leftovers->paused, SIGCONT);
        map_clear(&leftovers->paused, free);
        return;
    }
    supervisor_scan_members(leftovers->supervisor);
    MAP_EACH (entry, &leftovers->supervisor->worlds) {
        const struct supervised_world *world = entry->value;

        for (size_t i = 0; i < world->count; i++)
            if (world->ranks[i].state < RANK_DEAD)
                idset_add_all(&members, &world->ranks[i].members);
    }
    orphans_list(&spared, NULL, &table);
    MAP_EACH (entry, &table)
        if (!idset_has(&members, entry->id) && kill((pid_t)entry->id, SIGSTOP) == 0)
            free(map_put(&leftovers->paused, entry->id, xmemdup(entry->value, sizeof(struct procfs_stat))));
    map_clear(&table, free);
    idset_clear(&members);
    idset_clear(&spared);
}

void leftovers_kill(struct leftovers *leftovers)
{
    orphans_kill_all(&leftovers->spared);
}
