#include "supervisor/profile.h"

#include "lib/os/worker.h"
#include "supervisor/sampler.h"
#include "supervisor/stacks.h"
#include "supervisor/state.h"
#include "supervisor/symbol_names.h"

enum {
    MIN_INTERVAL_MS = 64,
    MAX_INTERVAL_MS = 1 << 16,
    /* A round takes at most this part of the time: 0.5%. It is the host's whole round that counts, not one
     * rank's part of it, since the ranks of a tightly coupled job all wait while any of them is held up. */
    TIME_PER_COST = 200,
    /* A long job is known well enough from fewer samples: so many each time that its age doubles. */
    AGE_PER_INTERVAL = 512,
    /* And whatever they cost, so many, lest a few dear rounds in MPI_Init stand for the whole of a short job.
     */
    YOUNG_AGE_PER_INTERVAL = 8,
    MAX_FUNCTIONS = 1024, /* of each rank */
    /* Python's own frames take py-spy, which is a thousand times as dear as a sample. So only the busiest
     * rank is looked at, and seldom. */
    FIRST_PYTHON_LOOK_MS = 1500,
    TIME_PER_PYTHON_COST = 500,
};

/* Where a rank's time has gone, in milliseconds. */
struct tally {
    uint64_t sampled, in_mpi;
    struct map functions;    /* name -> uint64_t */
    struct map python_lines; /* the same, but it counts looks */
};

struct profiler {
    struct supervisor *supervisor;
    struct timer *timer;
    struct map tallies; /* by the rank's first process */
    bool running;       /* the timer is set, or a round is under way */
    msec_t since, interval;
    msec_t age; /* at the last round */
    int64_t last_cost_us;

    /* The inspector's, while a round is under way. */
    struct sampler *sampler;
    struct map round; /* the rank's first process -> struct activity */
    int64_t cost_us;
    pid_t busiest;      /* the rank with the least time in MPI so far */
    msec_t python_look; /* when the next is due */
    char *python_line;  /* what it has shown; may be NULL */
};

static void tally_free(void *tally)
{
    map_clear(&((struct tally *)tally)->functions, free);
    map_clear(&((struct tally *)tally)->python_lines, free);
    free(tally);
}

static void activity_free(void *activity)
{
    free(((struct activity *)activity)->function);
    free(activity);
}

/* Each round comes at a random moment of its interval, so as not to keep step with the program's loop. All
 * hosts choose the same moment, by the time of day, so that their delays overlap rather than add up. */
static void schedule(struct profiler *profiler)
{
    msec_t now = clock_wall(), start = now - now % profiler->interval + profiler->interval;
    msec_t offset = (msec_t)(hash_bytes(&start, sizeof start) >> 32) % profiler->interval;

    profiler->running = true;
    timer_set(profiler->timer, clock_now() + start + offset - now);
}

/* One dear round says little: files are read when they are first met. */
static void choose_interval(struct profiler *profiler)
{
    int64_t cost_us = msec_min(profiler->cost_us, profiler->last_cost_us);
    msec_t wanted = msec_max(cost_us * TIME_PER_COST / 1000, profiler->age / AGE_PER_INTERVAL);
    msec_t longest = msec_min(profiler->age / YOUNG_AGE_PER_INTERVAL, MAX_INTERVAL_MS);

    profiler->last_cost_us = profiler->cost_us;
    for (profiler->interval = MIN_INTERVAL_MS; profiler->interval < msec_min(wanted, longest);)
        profiler->interval *= 2;
}

static void add_to(struct map *totals, const char *name, uint64_t amount)
{
    uint64_t *total = name ? map_get_name(totals, name) : NULL;

    if (total)
        *total += amount;
    else if (name && totals->count < MAX_FUNCTIONS)
        map_put_name(totals, name, xmemdup(&amount, sizeof amount));
}

/* Gives the name with the largest total, or "". */
static const char *largest(const struct map *totals, uint64_t *total)
{
    const char *name = "";

    *total = 0;
    MAP_EACH (entry, totals) {
        if (*(uint64_t *)entry->value > *total) {
            *total = *(uint64_t *)entry->value;
            name = entry->name;
        }
    }
    return name;
}

/* Takes the innermost Python frame from a stack in the form of Sample.stack. */
static void keep_python_line(void *arg, char *stack)
{
    struct profiler *profiler = arg;
    const char *line = strstr(stack, ".py:");

    while (line && line > stack && line[-1] != '\n')
        line--;
    if (line && *line != ' ' && !starts_with(stack, "MPI_")) /* other threads are indented */
        profiler->python_line = xstrndup(line, strcspn(line, "\n"));
    free(stack);
}

static void look_into_python(struct profiler *profiler)
{
    const struct activity *activity = map_get(&profiler->round, profiler->busiest);
    struct map rank = {0};
    msec_t begun = clock_now();

    if (!activity || !activity->in_python || activity->in_mpi || begun < profiler->python_look)
        return;
    map_put(&rank, profiler->busiest, profiler);
    stacks_take(&rank, keep_python_line);
    map_clear(&rank, NULL);
    /* A short job gets a few looks all the same, since its first may fall into the program's start. */
    msec_t now = clock_now();
    profiler->python_look = now + msec_min((now - begun + 1) * TIME_PER_PYTHON_COST, 2 * profiler->age);
}

static void take_round(void *arg)
{
    struct profiler *profiler = arg;

    if (!profiler->sampler)
        profiler->sampler = sampler_new();
    profiler->cost_us = sampler_take(profiler->sampler, &profiler->round);
    look_into_python(profiler);
}

/* A sample stands for the interval that it was drawn from. */
static void end_round(void *arg)
{
    struct profiler *profiler = arg;

    MAP_EACH (entry, &profiler->round) {
        const struct activity *activity = entry->value;
        struct tally *tally = map_get(&profiler->tallies, entry->id);

        if (!tally || !activity->seen)
            continue;
        tally->sampled += profiler->interval;
        tally->in_mpi += activity->in_mpi ? profiler->interval : 0;
        add_to(&tally->functions, activity->function, profiler->interval);
        if ((pid_t)entry->id == profiler->busiest)
            add_to(&tally->python_lines, profiler->python_line, 1);
    }
    free(profiler->python_line);
    profiler->python_line = NULL;
    map_clear(&profiler->round, activity_free);
    choose_interval(profiler);
    schedule(profiler);
}

static void add_running_ranks(struct profiler *profiler, const struct supervised_world *world)
{
    for (const struct supervised_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
        if (rank->state != RANK_RUNNING || !world->start->spec->summary)
            continue;
        map_put(&profiler->round, rank->pid, xcalloc(1, sizeof(struct activity)));
        if (!map_get(&profiler->tallies, rank->pid))
            map_put(&profiler->tallies, rank->pid, xcalloc(1, sizeof(struct tally)));
    }
}

/* 0 if no rank has been seen in MPI, since then nobody waits. */
static pid_t find_busiest(const struct profiler *profiler)
{
    uint64_t most = 0;
    bool any_in_mpi = false;
    pid_t busiest = 0;

    MAP_EACH (entry, &profiler->tallies) {
        const struct tally *tally = entry->value;

        any_in_mpi |= tally->in_mpi > 0;
        if (tally->sampled - tally->in_mpi > most) {
            most = tally->sampled - tally->in_mpi;
            busiest = (pid_t)entry->id;
        }
    }
    return any_in_mpi ? busiest : 0;
}

static void begin_round(void *arg)
{
    struct profiler *profiler = arg;
    struct supervisor *supervisor = profiler->supervisor;

    profiler->running = supervisor->worlds.count > 0 && !supervisor->closing;
    if (!profiler->running)
        return;
    if (local_job_suspends_ranks(supervisor->local)) {
        schedule(profiler);
        return;
    }
    MAP_EACH (entry, &supervisor->worlds)
        add_running_ranks(profiler, entry->value);
    profiler->busiest = find_busiest(profiler);
    profiler->python_look = msec_max(profiler->python_look, profiler->since + FIRST_PYTHON_LOOK_MS);
    profiler->age = clock_now() - profiler->since;
    worker_run(supervisor_inspector(supervisor), take_round, end_round, profiler);
}

void profiler_add_world(struct supervised_world *world)
{
    struct supervisor *supervisor = world->supervisor;
    struct profiler *profiler = supervisor->profiler;

    if (!world->start->spec->summary)
        return;
    if (!profiler) {
        profiler = supervisor->profiler = xcalloc(1, sizeof *profiler);
        profiler->supervisor = supervisor;
        profiler->timer = timer_new(supervisor->loop, begin_round, profiler);
    }
    if (profiler->running && supervisor->worlds.count > 1)
        return;
    profiler->since = clock_now();
    profiler->last_cost_us = 0;
    profiler->interval = MIN_INTERVAL_MS;
    if (profiler->round.count == 0)
        schedule(profiler);
}

void profiler_free(struct profiler *profiler)
{
    if (!profiler)
        return;
    timer_free(profiler->timer);
    sampler_free(profiler->sampler);
    map_clear(&profiler->tallies, tally_free);
    free(profiler);
}

Profile *profiler_take(const struct supervised_rank *rank)
{
    struct profiler *profiler = rank->world->supervisor->profiler;
    struct tally *tally = profiler ? map_remove(&profiler->tallies, rank->pid) : NULL;

    if (!tally)
        return NULL;
    Profile *profile = wire_new(&profile__descriptor);
    profile->sampled_ms = tally->sampled;
    profile->mpi_ms = tally->in_mpi;
    profile->function = symbol_readable(largest(&tally->functions, &profile->function_ms), NULL);
    profile->python_line = xstrdup(largest(&tally->python_lines, &(uint64_t){0}));
    tally_free(tally);
    return profile;
}
