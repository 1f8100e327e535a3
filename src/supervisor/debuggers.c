#include "supervisor/debuggers.h"

#include "lib/os/worker.h"
#include "supervisor/gdb_session.h"
#include "supervisor/real_process.h"

struct locating {
    struct supervisor *supervisor;
    Debug *answer;
    VEC(struct real_process) ranks; /* one for each process of the answer */
};

static void locate(void *arg)
{
    struct locating *locating = arg;

    real_processes_find(locating->ranks.items, locating->ranks.count);
    for (size_t i = 0; i < locating->ranks.count; i++) {
        Process *process = locating->answer->located->processes[i];

        process->pid = locating->ranks.items[i].pid;
        process->doubtful = locating->ranks.items[i].doubtful;
        process->executable = real_process_executable(locating->ranks.items[i].pid);
    }
}

static void on_located(void *arg)
{
    struct locating *locating = arg;

    supervisor_send(locating->supervisor, &locating->answer->base);
    wire_free(locating->answer);
    VEC_CLEAR(&locating->ranks);
    free(locating);
}

static void add_world(struct locating *locating, const struct supervised_world *world)
{
    for (const struct supervised_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
        if (rank->state != RANK_RUNNING)
            continue;
        Process *process = wire_new(&process__descriptor);
        process->world = world->id;
        process->rank = rank->id;
        process->held = rank->held;
        WIRE_APPEND(locating->answer->located, processes, process);
        /* A program that was linked statically shows no library, but it does initialize. */
        VEC_PUSH(&locating->ranks,
                 (struct real_process){.first = rank->pid, .follow_waits = rank->initialized});
    }
}

static void start_locating(struct supervisor *supervisor, const Debug *debug)
{
    struct locating *locating = xcalloc(1, sizeof *locating);

    locating->supervisor = supervisor;
    locating->answer = wire_copy(&(Debug){WIRE(debug), .job = debug->job, .client = debug->client,
                                          .located = &(Located){WIRE(located)}});
    MAP_EACH (entry, &supervisor->worlds)
        add_world(locating, entry->value);
    if (!supervisor->inspector)
        supervisor->inspector = worker_new(supervisor->loop);
    worker_run(supervisor->inspector, locate, on_located, locating);
}

/* Every MPI library asks its launcher something more before MPI_Init returns, so it is enough not to listen.
 * Unlike a signal, that leaves the process as a debugger expects to find it. */
static void set_held(struct supervised_rank *rank, bool held)
{
    rank->held = held;
    if (rank->pmi && held)
        event_del(rank->pmi);
    else if (rank->pmi)
        event_add(rank->pmi, NULL);
    pmix_service_hold(rank->world->supervisor->pmix, rank->world->id, rank->id, held);
}

void supervisor_note_phase(struct supervisor *supervisor, const Phase *phase)
{
    struct supervised_rank *rank = supervisor_find_rank(supervisor, phase->world, phase->rank);

    if (!rank || rank->initialized || !phase->active)
        return;
    rank->initialized = true;
    if (rank->world->start->spec->hold_in_init && !rank->world->start->world->parent)
        set_held(rank, true);
}

static void proceed(struct supervisor *supervisor, const Proceed *proceed)
{
    for (size_t i = 0; i < proceed->n_ranks; i++) {
        struct supervised_rank *rank = supervisor_find_rank(supervisor, proceed->world, proceed->ranks[i]);

        if (rank && rank->held)
            set_held(rank, false);
    }
}

void supervisor_debug(struct supervisor *supervisor, const Debug *debug)
{
    if (debug->locate)
        start_locating(supervisor, debug);
    else if (debug->proceed)
        proceed(supervisor, debug->proceed);
    else
        gdb_sessions_receive(supervisor, debug);
}
