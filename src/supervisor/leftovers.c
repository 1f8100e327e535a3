#include "supervisor/leftovers.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/os/drain.h"
#include "lib/os/filters.h"
#include "lib/os/orphans.h"
#include "lib/os/procfs.h"
#include "supervisor/job_dirs.h"
#include "supervisor/signal_ranks.h"
#include "supervisor/state.h"
#include "supervisor/workload.h"

enum {
    LOOK_INTERVAL_MS = 250,
    KILL_INTERVAL_MS = 20,
    MAX_NAMED = 16,
};

/* Helpers and filters serve the others, so they go through the last three in a round of their own. */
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
    bool rank_ended_by_itself, told_working, second_round;
    msec_t since;         /* the start of the phase */
    msec_t linger, grace; /* how long the phases AWAITED and TERMINATED may last */
    struct workload workload;
    struct idset helpers; /* and filters: those that wait for the second round */
    msec_t helpers_until; /* they are not signalled before then */
    struct idset spared;
    VEC(int) drain_gates;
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

static void list_pids(const struct map *table, struct idset *pids)
{
    MAP_EACH (entry, table)
        idset_add(pids, entry->id);
}

static void tell_of_all(const struct leftovers *leftovers, Leftovers__News news, const struct map *table)
{
    struct idset pids = {0};

    list_pids(table, &pids);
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

/* A daemon that stays may have inherited any of the ranks' streams. */
static void drain_streams(struct leftovers *leftovers, struct idset *spared)
{
    struct idset fds = {0};
    int gate;

    MAP_EACH (entry, &leftovers->supervisor->worlds) {
        const struct supervised_world *world = entry->value;

        for (size_t i = 0; i < 2 * world->count; i++)
            if (world->ranks[i / 2].streams[i % 2].event)
                idset_add(&fds, event_get_fd(world->ranks[i / 2].streams[i % 2].event));
    }
    pid_t pid = idset_is_empty(&fds) ? -1 : drain_start(&fds, &gate);

    if (pid > 0) {
        idset_add(spared, pid);
        VEC_PUSH(&leftovers->drain_gates, gate);
    }
    idset_clear(&fds);
}

/* A process that waits for the reader of the job's output is not to blame for being idle. */
static bool deserve_more_time(struct leftovers *leftovers, const struct map *table, msec_t now)
{
    struct idset busy = {0};

    if (leftovers->second_round)
        return now < leftovers->helpers_until;
    if (now >= leftovers->since + leftovers->linger)
        return false;
    if (!workload_sample(&leftovers->workload, table, now, &busy))
        return true;
    bool working = !idset_is_empty(&busy);
    if (working && !leftovers->told_working)
        tell(leftovers, LEFTOVERS__NEWS__WORKING, &busy);
    leftovers->told_working |= working;
    idset_clear(&busy);
    return working || local_job_holds_output_back(leftovers->supervisor->local);
}

static void note_helpers(struct leftovers *leftovers, const struct map *table, const struct daemons *daemons)
{
    struct idset pids = {0};
    struct filters filters = {0};

    list_pids(table, &pids);
    filters_find(&pids, SIGTERM, &filters);
    if (leftovers->phase == LEFTOVERS_AWAITED) {
        idset_add_all(&leftovers->helpers, &daemons->helpers);
        idset_add_all(&leftovers->helpers, &filters.readers);
    }
    if (daemons->helpers_have_clients || !idset_is_empty(&filters.readers))
        leftovers->helpers_until = clock_now() + ORPHANS_HELPER_MS;
    filters_clear(&filters);
    idset_clear(&pids);
}

static void terminate(struct leftovers *leftovers, struct map *table)
{
    enter(leftovers, LEFTOVERS_TERMINATED);
    if (leftovers->since >= leftovers->helpers_until)
        idset_clear(&leftovers->helpers);
    orphans_leave_out(table, &leftovers->helpers);
    if (!leftovers->grace)
        return;
    tell_of_all(leftovers, LEFTOVERS__NEWS__STOPPED, table);
    orphans_signal(table, SIGTERM);
    orphans_signal(table, SIGCONT);
}

/* Takes the round's next step if it is due. Returns whether any in it is worth waiting for. */
static bool advance(struct leftovers *leftovers, struct map *table, msec_t now)
{
    if (leftovers->phase == LEFTOVERS_AWAITED && deserve_more_time(leftovers, table, now))
        return true;
    if (leftovers->phase == LEFTOVERS_AWAITED)
        terminate(leftovers, table);
    orphans_leave_out(table, &leftovers->helpers);
    if (leftovers->phase == LEFTOVERS_TERMINATED && clock_now() >= leftovers->since + leftovers->grace) {
        enter(leftovers, LEFTOVERS_KILLED);
        tell_of_all(leftovers, LEFTOVERS__NEWS__KILLED, table);
    }
    if (leftovers->phase != LEFTOVERS_KILLED)
        return table->count;
    if (orphans_kill(table, &leftovers->spared, &leftovers->helpers) &&
        now < leftovers->since + ORPHANS_KILL_TIMEOUT_MS)
        return true;
    tell_of_all(leftovers, LEFTOVERS__NEWS__UNKILLABLE, table);
    list_pids(table, &leftovers->spared);
    return false;
}

/* Returns whether there is any for it. */
static bool start_second_round(struct leftovers *leftovers)
{
    if (idset_is_empty(&leftovers->helpers))
        return false;
    idset_clear(&leftovers->helpers);
    leftovers->second_round = true;
    enter(leftovers, LEFTOVERS_AWAITED);
    return true;
}

static void look(void *ctx)
{
    struct leftovers *leftovers = ctx;
    struct daemons daemons = {0};
    struct map table = {0};

    if (leftovers->paused.count) { /* SIGTERM would continue them */
        timer_set(leftovers->timer, clock_now() + LOOK_INTERVAL_MS);
        return;
    }
    orphans_list(&leftovers->spared, &daemons, &table);
    tell(leftovers, LEFTOVERS__NEWS__SHARED, &daemons.shared);
    if (!idset_is_empty(&daemons.shared))
        drain_streams(leftovers, &leftovers->spared);
    if (!leftovers->second_round)
        note_helpers(leftovers, &table, &daemons);
    /* A process that forks and exits during a scan hides its child from it. */
    bool hidden = !table.count && idset_is_empty(&leftovers->spared) && orphans_exist();
    if (hidden || (table.count && (advance(leftovers, &table, clock_now()) || start_second_round(leftovers))))
        timer_set(leftovers->timer,
                  clock_now() + (leftovers->phase == LEFTOVERS_KILLED ? KILL_INTERVAL_MS : LOOK_INTERVAL_MS));
    else
        finish(leftovers);
    daemons_clear(&daemons);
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
    VEC_EACH (gate, &leftovers->drain_gates)
        close(*gate);
    VEC_CLEAR(&leftovers->drain_gates);
    workload_clear(&leftovers->workload);
    idset_clear(&leftovers->helpers);
    map_clear(&leftovers->paused, free);
    timer_set(leftovers->timer, MSEC_NEVER);
    *leftovers = (struct leftovers){
        .supervisor = leftovers->supervisor, .timer = leftovers->timer, .spared = leftovers->spared};
}

void leftovers_free(struct leftovers *leftovers)
{
    leftovers_reset(leftovers);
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

void leftovers_orphan_reaped(struct leftovers *leftovers)
{
    if (leftovers->phase != LEFTOVERS_NONE && !orphans_exist())
        finish(leftovers);
}

void leftovers_linger(struct leftovers *leftovers, const Linger *linger)
{
    if (leftovers->phase == LEFTOVERS_NONE)
        return;
    if (leftovers->phase == LEFTOVERS_KEPT) {
        enter(leftovers, LEFTOVERS_AWAITED);
        leftovers->helpers_until = leftovers->since + ORPHANS_HELPER_MS;
    }
    leftovers->grace = (msec_t)linger->grace_ms;
    leftovers->linger = leftovers->rank_ended_by_itself ? (msec_t)linger->linger_ms : 0;
    timer_set(leftovers->timer, 0);
}

void leftovers_set_paused(struct leftovers *leftovers, bool paused)
{
    struct idset members = {0};
    struct daemons daemons = {0};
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
    procfs_descendants(&table);
    orphans_leave_out(&table, &leftovers->spared);
    daemons_find(&table, &members, &daemons);
    orphans_leave_out(&table, &daemons.spared);
    MAP_EACH (entry, &table)
        if (!idset_has(&members, entry->id) && kill((pid_t)entry->id, SIGSTOP) == 0)
            free(map_put(&leftovers->paused, entry->id, xmemdup(entry->value, sizeof(struct procfs_stat))));
    map_clear(&table, free);
    idset_clear(&members);
    daemons_clear(&daemons);
}

void leftovers_kill(struct leftovers *leftovers)
{
    struct orphan_sweep sweep = {.began = clock_now()};

    idset_add_all(&sweep.spared, &leftovers->spared);
    orphans_sweep_all(&sweep);
    if (!idset_is_empty(&sweep.spared))
        drain_streams(leftovers, &sweep.spared);
    orphans_sweep_clear(&sweep);
}
