#include "supervisor/hang_watch.h"

#include "lib/os/procfs.h"
#include "lib/os/worker.h"
#include "supervisor/job_dirs.h"
#include "supervisor/sampler.h"
#include "supervisor/snapshot.h"
#include "supervisor/stall_clock.h"
#include "supervisor/state.h"
#include "supervisor/thread_stop.h"
#include "supervisor/traceback.h"

enum {
    INTERVAL_MS = 2000,
    TIME_PER_COST = 1000, /* a look reads all of /proc, and may take this part of one processor */
    /* A rank that has failed reaches MPI_Finalize soon. One that has only logged an exception, and works on,
     * is left alone after so many looks. */
    LOOKS_AFTER_TRACEBACK = 30,
};

struct watched_rank {
    uint32_t world, id;
    bool ended;
    unsigned stopped_looks, waiting_looks; /* in a row */
    char *exception;                       /* of the traceback at the end of its standard error */
    unsigned exception_looks;
    struct activity activity;

    /* Found by the inspector. */
    VEC(struct procfs_stat) processes;
    uint64_t cpu_ms;
    bool debugged;
};

struct hang_watch {
    struct supervisor *supervisor;
    struct timer *timer;
    struct stall_clock stall;
    uint64_t releases, collectives; /* the latter: those begun or released by the last look */
    Signs *told;
    msec_t interval;
    bool debugged; /* some rank was, at the last look */
    bool looking;

    /* The inspector's, while `looking`. */
    struct map ranks; /* by first process */
    struct sampler *sampler;
    bool seeks_debuggers;
    int64_t cost_us;
};

static void watched_rank_free(void *arg)
{
    struct watched_rank *rank = arg;

    VEC_CLEAR(&rank->processes);
    free(rank->exception);
    free(rank);
}

static void add_process(void *rank, const struct procfs_stat *stat)
{
    VEC_PUSH(&((struct watched_rank *)rank)->processes, *stat);
}

static bool has_process(const struct watched_rank *rank, pid_t pid)
{
    VEC_EACH (process, &rank->processes)
        if (process->pid == pid)
            return true;
    return false;
}

/* A debugger that has attached from outside holds the rank until it leaves. One that is the rank's wrapper,
 * as in `strace ./solver`, is there for good, and holds it only while it keeps it standing still. */
static bool is_debugged(const struct watched_rank *rank, bool stands_still)
{
    char status[256];

    VEC_EACH (process, &rank->processes) {
        pid_t tracer = thread_foreign_tracer(process->pid);

        if (tracer && !has_process(rank, tracer))
            return true;
        if (tracer && stands_still && procfs_read(status, sizeof status, "/proc/%d/status", process->pid) &&
            strstr(status, "\nState:\tt"))
            return true;
    }
    return false;
}

static void examine_processes(const struct hang_watch *watch, struct watched_rank *rank)
{
    uint64_t cpu_ms = 0;
    bool stopped = false;

    VEC_EACH (process, &rank->processes) {
        cpu_ms += process->cpu_ms;
        stopped |= process->paused;
    }
    rank->stopped_looks = stopped ? rank->stopped_looks + 1 : 0;
    rank->debugged = watch->seeks_debuggers && is_debugged(rank, cpu_ms == rank->cpu_ms);
    rank->cpu_ms = cpu_ms;
    rank->processes.count = 0;
}

/* On the inspector. */
static void look(void *arg)
{
    struct hang_watch *watch = arg;
    struct map suspects = {0};

    watch->cost_us = -snapshot_thread_cpu_us();
    procfs_each_below(&watch->ranks, add_process);
    watch->cost_us += snapshot_thread_cpu_us();
    MAP_EACH (entry, &watch->ranks) {
        struct watched_rank *rank = entry->value;

        examine_processes(watch, rank);
        if (rank->exception && (rank->exception_looks <= LOOKS_AFTER_TRACEBACK || rank->waiting_looks ||
                                rank->activity.finalizing))
            map_put(&suspects, entry->id, &rank->activity);
        rank->activity = (struct activity){0};
    }
    if (suspects.count && !watch->sampler)
        watch->sampler = sampler_new();
    if (watch->sampler)
        sampler_take(watch->sampler, &suspects);
    MAP_EACH (entry, &suspects)
        free(((struct activity *)entry->value)->function);
    map_clear(&suspects, NULL);
}

/* What is seen only once may be passing. Where no stack can be had, a collective stands for MPI_Finalize. */
static void add_sign(Signs *signs, const struct watched_rank *rank)
{
    bool finalizing = rank->activity.seen ? rank->activity.finalizing : rank->waiting_looks > 1;
    Signs__Rank sign = {WIRE(signs__rank),
                        .world = rank->world,
                        .rank = rank->id,
                        .stopped = rank->stopped_looks > 1,
                        .waiting = rank->waiting_looks > 1,
                        .exception = finalizing ? rank->exception : NULL};

    if (sign.stopped || sign.waiting || sign.exception)
        WIRE_APPEND(signs, ranks, wire_copy(&sign));
}

static bool is_same(const Signs *a, const Signs *b)
{
    struct blob *first = wire_pack(a), *second = wire_pack(b);
    bool same = first->size == second->size && memcmp(first->data, second->data, first->size) == 0;

    blob_unref(first);
    blob_unref(second);
    return same;
}

/* Takes `signs`. */
static void tell(struct hang_watch *watch, Signs *signs)
{
    signs->job = watch->told->job;
    if (!is_same(signs, watch->told))
        supervisor_send(watch->supervisor, &signs->base);
    wire_free(watch->told);
    watch->told = signs;
}

static void schedule(struct hang_watch *watch)
{
    timer_set(watch->timer, stall_clock_next_look(&watch->stall, clock_now(), watch->interval));
}

/* Takes `signs`, which lack only that. */
static void add_quiet_and_tell(struct hang_watch *watch, Signs *signs)
{
    const struct supervisor *supervisor = watch->supervisor;
    bool held = watch->debugged || supervisor->gdb_sessions.count > 0 ||
                local_job_suspends_ranks(supervisor->local) || local_job_holds_output_back(supervisor->local);

    MAP_EACH (entry, &supervisor->worlds) {
        const struct supervised_world *world = entry->value;

        held |= world->unstarted > 0;
        for (const struct supervised_rank *rank = world->ranks; rank < world->ranks + world->count; rank++)
            held |= rank->held && rank->state == RANK_RUNNING; /* in MPI_Init, for a parallel debugger */
    }
    signs->quiet = stall_clock_look(&watch->stall, held, clock_now());
    if (supervisor->worlds.count == 0) {
        wire_free(signs);
        return;
    }
    tell(watch, signs);
    schedule(watch);
}

static void end_look(void *arg)
{
    struct hang_watch *watch = arg;
    Signs *signs = wire_new(&signs__descriptor);
    bool suspended = local_job_suspends_ranks(watch->supervisor->local);

    watch->looking = watch->debugged = false;
    watch->interval = msec_max(INTERVAL_MS, watch->cost_us * TIME_PER_COST / 1000);
    MAP_EACH (entry, &watch->ranks) {
        struct watched_rank *rank = entry->value;

        watch->debugged |= rank->debugged;
        if (suspended)
            rank->stopped_looks = rank->waiting_looks = 0;
        if (map_get(&watch->supervisor->worlds, rank->world))
            add_sign(signs, rank);
    }
    add_quiet_and_tell(watch, signs);
}

static void note_exception(struct watched_rank *rank, const char *errors)
{
    char *exception = traceback_exception(errors);
    bool same = exception && rank->exception && strcmp(exception, rank->exception) == 0;

    rank->exception_looks = same ? rank->exception_looks + 1 : 0;
    free(rank->exception);
    rank->exception = exception;
}

/* `moved`: a collective has begun or ended since the last look, so the rank may be in another by now. */
static void note_rank(struct hang_watch *watch, const struct supervised_rank *running, bool moved)
{
    const struct supervisor *supervisor = watch->supervisor;
    struct watched_rank *rank = map_get(&watch->ranks, running->pid);

    if (!rank)
        map_put(&watch->ranks, running->pid, rank = xcalloc(1, sizeof *rank));
    rank->world = running->world->id;
    rank->id = running->id;
    rank->ended = false;
    bool waiting = pmi_server_is_waiting(supervisor->pmi, rank->world, rank->id) ||
                   pmix_service_is_waiting(supervisor->pmix, rank->world, rank->id);
    rank->waiting_looks = waiting ? (moved ? 0 : rank->waiting_looks) + 1 : 0;
    note_exception(rank, local_job_errors(supervisor->local, rank->world, rank->id));
}

static void begin_look(void *arg)
{
    struct hang_watch *watch = arg;
    struct supervisor *supervisor = watch->supervisor;

    if (supervisor->closing)
        return;
    if (watch->looking) { /* the inspector may be stuck for good, on what the ranks are stuck on */
        add_quiet_and_tell(watch, wire_copy(watch->told));
        return;
    }
    uint64_t collectives = watch->releases + pmix_service_collectives_begun(supervisor->pmix);
    MAP_EACH (entry, &watch->ranks)
        ((struct watched_rank *)entry->value)->ended = true;
    MAP_EACH (entry, &supervisor->worlds) {
        const struct supervised_world *world = entry->value;

        for (const struct supervised_rank *rank = world->ranks; rank < world->ranks + world->count; rank++)
            if (rank->state == RANK_RUNNING)
                note_rank(watch, rank, collectives != watch->collectives);
    }
    MAP_EACH (entry, &watch->ranks)
        if (((struct watched_rank *)entry->value)->ended)
            watched_rank_free(map_remove(&watch->ranks, entry->id));
    watch->collectives = collectives;
    if (supervisor->worlds.count == 0)
        return;
    watch->looking = true;
    schedule(watch);
    watch->seeks_debuggers = watch->stall.timeout > 0;
    worker_run(supervisor_inspector(supervisor), look, end_look, watch);
}

struct hang_watch *hang_watch_new(struct supervisor *supervisor)
{
    struct hang_watch *watch = xcalloc(1, sizeof *watch);

    watch->supervisor = supervisor;
    watch->interval = INTERVAL_MS;
    watch->timer = timer_new(supervisor->loop, begin_look, watch);
    watch->told = wire_new(&signs__descriptor);
    return watch;
}

void hang_watch_free(struct hang_watch *watch)
{
    if (!watch)
        return;
    timer_free(watch->timer);
    stall_clock_clear(&watch->stall);
    map_clear(&watch->ranks, watched_rank_free);
    sampler_free(watch->sampler);
    wire_free(watch->told);
    free(watch);
}

bool hang_watch_add_world(struct hang_watch *watch, struct supervised_world *world, struct error *err)
{
    if (watch->told->job != world->job->id) { /* the head has forgotten the last job's signs with the job */
        wire_free(watch->told);
        watch->told = wire_copy(&(Signs){WIRE(signs), .job = world->job->id});
    }
    bool started = stall_clock_start(&watch->stall, world, clock_now(), err);
    if (watch->supervisor->worlds.count == 1) {
        tell(watch, wire_new(&signs__descriptor));
        watch->debugged = false;
        schedule(watch);
    }
    hang_watch_progress(watch);
    return started;
}

void hang_watch_progress(struct hang_watch *watch)
{
    if (!watch->stall.timeout)
        return;
    watch->stall.progress = clock_now();
    if (watch->told->quiet) {
        watch->told->quiet = false;
        supervisor_send(watch->supervisor, &watch->told->base);
    }
}

void hang_watch_release(struct hang_watch *watch)
{
    watch->releases++;
}
