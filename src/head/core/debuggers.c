#include "head/core/debuggers.h"
#include "head/core/batches.h"

#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/world.h"
#include "lib/base/strv.h"

enum {
    LOCATE_TIMEOUT_MS = 3000 /* after which a host's ranks are listed as they were started */
};

/* An AskTable that has not been answered. */
struct table_request {
    uint32_t job;
    bool locate;
    msec_t deadline;     /* of the patience, and then of the Locate */
    uint32_t settled;    /* so many ranks, from 0 up, are known to have initialized or ended */
    ProcessTable *table; /* NULL while it waits for the ranks */
    struct idset awaited;
};

struct gdb_route {
    uint32_t job, node;
};

static void table_request_free(void *value)
{
    struct table_request *request = value;

    if (!request)
        return;
    wire_free(request->table);
    idset_clear(&request->awaited);
    free(request);
}

static void ask_table(struct head *head, uint64_t client, const Debug *debug)
{
    uint64_t patience = debug->ask_table->patience_ms;
    struct table_request request = {.job = debug->job,
                                    .locate = debug->ask_table->locate,
                                    .deadline =
                                        patience > UINT32_MAX ? MSEC_NEVER : head->now + (msec_t)patience};

    table_request_free(map_put(&head->table_requests, client, xmemdup(&request, sizeof request)));
}

/* This runs after each of the head's events, so it looks at no rank twice. */
static bool is_settled(struct table_request *request, const struct world *world)
{
    while (request->settled < world->wire->size &&
           (world->ranks[request->settled].inits || !rank_is_live(&world->ranks[request->settled])))
        request->settled++;
    return request->settled == world->wire->size;
}

static WorldTable *list_world(const struct world *world, struct idset *nodes)
{
    WorldTable *table = wire_copy(&(WorldTable){WIRE(world_table), .id = world->wire->id,
                                                .ordinal = world->ordinal, .name = world->wire->name});

    table->command = strv_join(world->spec->apps[0]->argv, world->spec->apps[0]->n_argv, " ");
    for (uint32_t app = 0, number = 0; app < world->wire->n_app_sizes; app++) {
        const App *spec = world->spec->apps[app];

        for (uint32_t end = number + world->wire->app_sizes[app]; number < end; number++) {
            const struct rank *rank = &world->ranks[number];
            Process process = {
                WIRE(process),        .world = world->wire->id,
                .rank = number,       .host = (char *)hosts_name(world->job->head, rank->node),
                .pid = rank->pid,     .executable = *spec->program ? spec->program : spec->argv[0],
                .state = rank->state, .status = rank->signal ? STATUS_SIGNAL + rank->signal : rank->code};

            WIRE_APPEND(table, processes, wire_copy(&process));
            if (rank->state == RANK_STATUS__STATE__RUNNING)
                idset_add(nodes, rank->node);
        }
    }
    return table;
}

static void begin_table(struct head *head, uint64_t client, struct table_request *request)
{
    const struct job *job = map_get(&head->jobs, request->job);
    const struct world *first = job ? world_first(job) : NULL;
    bool settled = !first || is_settled(request, first);

    if (first && first->running &&
        (!idset_is_empty(&first->unstarted) || !(settled || head_due(head, request->deadline))))
        return;
    request->table = wire_new(&process_table__descriptor);
    request->table->settled = settled;
    for (size_t i = 0; job && i < job->attempt.live.count; i++)
        if (job->attempt.live.items[i]->launched)
            WIRE_APPEND(request->table, worlds, list_world(job->attempt.live.items[i], &request->awaited));
    if (!request->locate)
        idset_clear(&request->awaited);
    request->deadline = head->now + LOCATE_TIMEOUT_MS;
    head_to_nodes(
        head, &request->awaited,
        &(Debug){WIRE(debug), .job = request->job, .client = client, .locate = &(Locate){WIRE(locate)}}.base);
}

static void take_location(const ProcessTable *table, const Process *found)
{
    for (size_t i = 0; i < table->n_worlds; i++) {
        if (table->worlds[i]->id != found->world || found->rank >= table->worlds[i]->n_processes)
            continue;
        Process *process = table->worlds[i]->processes[found->rank];
        process->pid = found->pid;
        process->held = found->held;
        process->doubtful = found->doubtful;
        if (*found->executable)
            wire_set(&process->executable, found->executable);
    }
}

static void proceed(struct head *head, uint64_t client, const Debug *debug)
{
    const struct world *world = map_get(&head->worlds, debug->proceed->world);

    if (world && world->job == job_of_client(head, debug->job, client))
        head_to_nodes(head, &world->nodes, &debug->base);
}

/* Takes `error`. */
static void end_session(struct head *head, uint64_t client, int status, char *error)
{
    GdbEnd end = {WIRE(gdb_end), .status = status, .error = error};

    head_to_client(head, client, &(Debug){WIRE(debug), .gdb_end = &end}.base);
    free(map_remove(&head->gdb_sessions, client));
    free(error);
}

static const struct world *find_world(const struct head *head, const GdbStart *start)
{
    MAP_EACH (entry, &head->worlds) {
        const struct world *world = entry->value;

        if (world->ordinal == start->ordinal && strcmp(world->job->label, start->job) == 0)
            return world;
    }
    return NULL;
}

/* Why gdb cannot be opened on that rank, for the caller to free, or NULL. */
static char *find_obstacle(const struct world *world, const GdbStart *start)
{
    if (!world && start->ordinal == 1)
        return xasprintf("job %s has no rank that runs", start->job);
    if (!world)
        return xasprintf("job %s has no world %u that runs", start->job, start->ordinal);
    if (start->rank >= world->wire->size)
        return xasprintf("there is no rank %u: the last is %u", start->rank, world->wire->size - 1);

    const struct rank *rank = &world->ranks[start->rank];
    const char *why = rank->state == RANK_STATUS__STATE__STARTING  ? "has not started yet"
                      : rank->state != RANK_STATUS__STATE__RUNNING ? "has ended"
                      : world->job->head->hosts.items[rank->node].silent
                          ? "is out of reach: its host is silent"
                          : NULL;
    char *name = world_name_rank(world, start->rank), *text = why ? xasprintf("%s %s", name, why) : NULL;
    free(name);
    return text;
}

static void start_session(struct head *head, uint64_t client, GdbStart start)
{
    const struct world *world = find_world(head, &start);
    char *obstacle =
        batches_has_id(head, start.job)
            ? xasprintf("job %s is a batch; give the id of a task, which 'tutti ps --stacks %s' shows",
                        start.job, start.job)
            : find_obstacle(world, &start);

    if (obstacle) {
        end_session(head, client, STATUS_USAGE, obstacle);
        return;
    }
    struct gdb_route session = {world->job->id, world->ranks[start.rank].node};
    map_put(&head->gdb_sessions, client, xmemdup(&session, sizeof session));
    start.world = world->wire->id;
    head_to_node(head, session.node,
                 &(Debug){WIRE(debug), .job = session.job, .client = client, .gdb_start = &start}.base);
}

void debuggers_from_client(struct head *head, uint64_t client, const Debug *debug)
{
    const struct gdb_route *session = map_get(&head->gdb_sessions, client);

    if (debug->ask_table)
        ask_table(head, client, debug);
    else if (debug->proceed)
        proceed(head, client, debug);
    else if (debug->gdb_start && !session)
        start_session(head, client, *debug->gdb_start);
    else if (debug->gdb_data && session)
        head_to_node(
            head, session->node,
            &(Debug){WIRE(debug), .job = session->job, .client = client, .gdb_data = debug->gdb_data}.base);
}

void debuggers_from_node(struct head *head, uint32_t node, const Debug *debug)
{
    struct table_request *request = map_get(&head->table_requests, debug->client);
    const struct gdb_route *session = map_get(&head->gdb_sessions, debug->client);

    if (debug->located && request && request->table && idset_remove(&request->awaited, node)) {
        for (size_t i = 0; i < debug->located->n_processes; i++)
            take_location(request->table, debug->located->processes[i]);
    } else if (debug->gdb_data && session) {
        head_to_client(head, debug->client, &debug->base);
    } else if (debug->gdb_end && session) {
        end_session(head, debug->client, (int)debug->gdb_end->status, xstrdup(debug->gdb_end->error));
    }
}

void debuggers_advance(struct head *head)
{
    MAP_EACH (entry, &head->table_requests) {
        struct table_request *request = entry->value;

        if (!request->table)
            begin_table(head, entry->id, request);
        if (request->table && (idset_is_empty(&request->awaited) || head_due(head, request->deadline))) {
            head_to_client(head, entry->id,
                           &(Debug){WIRE(debug), .job = request->job, .table = request->table}.base);
            table_request_free(map_remove(&head->table_requests, entry->id));
        }
    }
    MAP_EACH (entry, &head->gdb_sessions) {
        const struct gdb_route *session = entry->value;

        if (!hosts_is_present(head, session->node))
            end_session(head, entry->id, STATUS_TUTTI,
                        xasprintf("lost %s, where gdb ran", hosts_name(head, session->node)));
        else if (!map_get(&head->jobs, session->job))
            end_session(head, entry->id, STATUS_TUTTI, xstrdup("the job has ended, and gdb with it"));
    }
}

void debuggers_client_gone(struct head *head, uint64_t client)
{
    struct gdb_route *session = map_remove(&head->gdb_sessions, client);

    if (session)
        head_to_node(
            head, session->node,
            &(Debug){WIRE(debug), .job = session->job, .client = client, .gdb_end = &(GdbEnd){WIRE(gdb_end)}}
                 .base);
    free(session);
    table_request_free(map_remove(&head->table_requests, client));
}

void debuggers_clear(struct head *head)
{
    map_clear(&head->table_requests, table_request_free);
    map_clear(&head->gdb_sessions, free);
}
