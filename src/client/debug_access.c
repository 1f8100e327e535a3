/* A debugger that attaches stops this process and reads the table at once, so it has to be there unasked. It
 * is fetched when the ranks have started, and again when they have initialized and the programs behind
 * wrappers can be told. Each fetch is put off, so that a short job has none.
 *
 * Under a debugger the ranks are held in MPI_Init. Tables are then fetched until all have got there, and a
 * rank goes on once the debugger has continued from a table that has it. */
#include "client/debug_access.h"

#include "client/mpir.h"
#include "client/tool_port.h"
#include "lib/base/mem.h"
#include "lib/os/loop.h"

enum {
    FIRST_TABLE_DELAY_MS = 10,
    SECOND_TABLE_DELAY_MS = 300,
    /* Under a debugger, for programs that are slow to initialize or never do. It grows with the time taken.
     */
    LEAST_PATIENCE_MS = 250,
    MOST_PATIENCE_MS = 10000,
    WRAPPER_TIMEOUT_MS = 10000, /* for wrappers to start their programs, before a debugger gets to see them */
};

struct debug_access {
    struct event_base *loop;
    struct sink head;
    const char *label, *libpmix;
    bool holds;
    uint32_t job, world;
    msec_t launched;
    bool published;    /* a table of this world */
    uint32_t asked_of; /* the world whose table is awaited, or 0 */
    bool located;      /* that table will have the programs behind wrappers */
    struct timer *timer;
    struct tool_port *tool_port;
};

static void ask_for_table(void *ctx)
{
    struct debug_access *access = ctx;
    AskTable ask = {WIRE(ask_table), .locate = access->holds || access->published};

    if (!access->tool_port)
        access->tool_port = tool_port_open(access->loop, access->label, access->job, access->libpmix);
    if (access->asked_of)
        return;
    if (access->holds)
        ask.patience_ms =
            msec_min(msec_max(clock_now() - access->launched, LEAST_PATIENCE_MS), MOST_PATIENCE_MS);
    else if (access->published)
        ask.patience_ms = access->located ? UINT64_MAX : WRAPPER_TIMEOUT_MS; /* a job may hang in MPI_Init */
    access->asked_of = access->world;
    access->located = ask.locate;
    sink_send(access->head, &(Debug){WIRE(debug), .job = access->job, .ask_table = &ask}.base);
}

struct debug_access *debug_access_new(struct event_base *loop, struct sink head, JobSpec *spec,
                                      const char *libpmix)
{
    struct debug_access *access = xmalloc(sizeof *access);

    spec->hold_in_init = mpir_is_debugged();
    *access = (struct debug_access){.loop = loop,
                                    .head = head,
                                    .libpmix = libpmix,
                                    .holds = spec->hold_in_init,
                                    .timer = timer_new(loop, ask_for_table, access)};
    return access;
}

void debug_access_launched(struct debug_access *access, const char *label, const World *world)
{
    if (!access)
        return;
    mpir_clear();
    access->label = label;
    access->job = world->job;
    access->world = world->id;
    access->launched = clock_now();
    access->published = false;
    timer_set(access->timer, access->holds ? 0 : access->launched + FIRST_TABLE_DELAY_MS);
}

/* Debuggers attach to the first table that they see, so it is worth waiting for a true one. */
static bool is_premature(const struct debug_access *access, const WorldTable *world)
{
    bool doubtful = false;

    for (size_t i = 0; i < world->n_processes; i++)
        doubtful |= world->processes[i]->doubtful;
    return doubtful && access->holds && clock_now() < access->launched + WRAPPER_TIMEOUT_MS;
}

static bool has_started_whole(const WorldTable *world)
{
    for (size_t i = 0; i < world->n_processes; i++)
        if (!world->processes[i]->pid)
            return false;
    return true;
}

static void release_ranks(const struct debug_access *access, const WorldTable *world, bool all)
{
    Proceed *proceed = wire_new(&proceed__descriptor);

    proceed->world = world->id;
    for (uint32_t rank = 0; rank < world->n_processes; rank++)
        if (all || world->processes[rank]->held)
            WIRE_APPEND(proceed, ranks, rank);
    if (proceed->n_ranks)
        sink_send(access->head, &(Debug){WIRE(debug), .job = access->job, .proceed = proceed}.base);
    wire_free(proceed);
}

void debug_access_receive(struct debug_access *access, const Debug *debug)
{
    if (!access || !debug->table)
        return;
    const WorldTable *world = debug->table->n_worlds ? debug->table->worlds[0] : NULL;
    bool has_restarted = access->asked_of != access->world;
    access->asked_of = 0;
    if (has_restarted) {
        timer_set(access->timer, 0);
        return;
    }
    if (!world || world->id != access->world)
        return;
    if (debug->table->settled || !is_premature(access, world)) {
        if (has_started_whole(world))
            mpir_publish(world);
        if (access->holds) /* a host that was slow to answer has not told of its held ranks */
            release_ranks(access, world, debug->table->settled);
        access->published = true;
    }
    if (!debug->table->settled || !access->located)
        timer_set(access->timer, access->holds ? 0 : access->launched + SECOND_TABLE_DELAY_MS);
}

void debug_access_end(struct debug_access *access, const JobStatus *status)
{
    if (!access)
        return;
    if (status->status && mpir_is_debugged())
        mpir_abort(status->cause && status->cause->detail ? status->cause->detail : "");
    mpir_clear();
    tool_port_close(access->tool_port);
    timer_free(access->timer);
    free(access);
}
