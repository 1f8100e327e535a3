#include "lib/wire/layout.h"
#include "supervisor/core/state.h"

struct node *node_new(uint32_t id, bool in_allocation, const struct node_ops *ops, void *ctx)
{
    struct node *node = xmalloc(sizeof *node);

    *node = (struct node){
        .id = id, .in_allocation = in_allocation, .ops = ops, .ctx = ctx, .deadline = MSEC_NEVER};
    return node;
}

static void world_free(void *arg)
{
    struct node_world *world = arg;

    for (struct node_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
        free(rank->cpus);
        wire_free(rank->exit);
        buf_clear(&rank->errors);
        for (int i = 0; i < 2; i++) {
            buf_clear(&rank->streams[i].lines.held);
            buf_clear(&rank->streams[i].early_log);
        }
    }
    buf_clear(&world->input.waiting);
    free(world->ranks);
    free(world);
}

void node_free(struct node *node)
{
    if (!node)
        return;
    map_clear(&node->worlds, world_free);
    VEC_CLEAR(&node->outside.occasions);
    free(node);
}

static int compare_rank(const void *key, const void *element)
{
    uint32_t id = *(const uint32_t *)key, other = ((const struct node_rank *)element)->id;

    return (id > other) - (id < other);
}

struct node_rank *node_find(const struct node *node, uint32_t world_id, uint32_t rank,
                            struct node_world **world)
{
    *world = map_get(&node->worlds, world_id);
    return *world ? bsearch(&rank, (*world)->ranks, (*world)->count, sizeof(struct node_rank), compare_rank)
                  : NULL;
}

void node_wake_at(struct node *node, msec_t when)
{
    node->deadline = msec_min(node->deadline, when);
}

static struct node_world *world_new(struct node *node, const Start *start, const struct idset *ranks)
{
    struct node_world *world = xmalloc(sizeof *world);
    size_t count = idset_count(ranks);
    uint32_t input_rank = start->spec->stdin_rank < 0 ? ID_NONE : (uint32_t)start->spec->stdin_rank;

    *world = (struct node_world){
        .node = node,
        .id = start->world->id,
        .job = start->world->job,
        .window = start->output_window,
        .count = count,
        .starting = count,
        .unreported = count,
        .ranks = xcalloc(count, sizeof(struct node_rank)),
        .report_bindings = start->spec->report_bindings,
        .leased = start->spec->restarts > 0,
        .last_exit = MSEC_NEVER,
        .fed_rank = !start->inherit_stdin && idset_has(ranks, input_rank) ? input_rank : ID_NONE,
    };
    struct node_rank *rank = world->ranks;
    IDSET_EACH (id, ranks)
        (rank++)->id = id;
    return world;
}

static void start_world(struct node *node, const Start *start, msec_t now)
{
    struct idset mine = {0};

    layout_ranks_on(start->world, node->id, &mine);
    struct node_world *world = world_new(node, start, &mine);
    idset_clear(&mine);
    map_put(&node->worlds, world->id, world);

    uint32_t *ranks = xcalloc(world->count, sizeof *ranks);
    for (size_t i = 0; i < world->count; i++)
        ranks[i] = world->ranks[i].id;
    node->ops->launch(node->ctx, &(struct node_launch){start, world->count, ranks});
    free(ranks);
    node_settle(world, now);
}

static void send_started(const struct node_world *world)
{
    uint32_t *ranks = xcalloc(2 * world->count, sizeof *ranks);
    Started started = {WIRE(started),  .world = world->id,     .n_ranks = world->count,
                       .ranks = ranks, .n_pids = world->count, .pids = ranks + world->count};

    if (world->report_bindings) {
        started.n_cpus = world->count;
        started.cpus = xcalloc(world->count, sizeof(char *));
    }
    for (size_t i = 0; i < world->count; i++) {
        started.ranks[i] = world->ranks[i].id;
        started.pids[i] = world->ranks[i].pid;
        if (started.cpus)
            started.cpus[i] = world->ranks[i].cpus ? world->ranks[i].cpus : "";
    }
    world->node->ops->send(world->node->ctx, &started.base);
    free(started.cpus);
    free(ranks);
}

static void report_exit(struct node_world *world, struct node_rank *rank, msec_t now)
{
    struct node *node = world->node;

    if (!rank->exit || !world->announced)
        return;
    if (now < rank->exit_due) {
        node_wake_at(node, rank->exit_due);
        return;
    }
    node->ops->send(node->ctx, &rank->exit->base);
    wire_free(rank->exit);
    rank->exit = NULL;
    if (--world->unreported == 0) {
        world->last_exit = now;
        node_linger(world, rank->stop_signal, now);
    }
}

static void report_exits(struct node_world *world, msec_t now)
{
    for (size_t i = 0; i < world->count; i++)
        report_exit(world, &world->ranks[i], now);
}

void node_settle(struct node_world *world, msec_t now)
{
    struct node *node = world->node;

    if (!world->announced && world->starting == 0) {
        world->announced = true;
        send_started(world);
        node_invite_input(world);
        node_watch_streams(world, now);
        report_exits(world, now);
    }
    if (world->unreported || world->open_streams || (node->has_leftovers && node->worlds.count == 1))
        return;
    node_finish_input(world);
    node->ops->send(node->ctx, &(Drained){WIRE(drained), .world = world->id}.base);
    map_remove(&node->worlds, world->id);
    node->ops->release(node->ctx, world->id);
    world_free(world);
    if (node->worlds.count == 0)
        node->deadline = outside_deadline(&node->outside);
}

void node_rank_started(struct node *node, uint32_t world_id, uint32_t rank_id,
                       const struct node_process *process, msec_t now)
{
    struct node_world *world;
    struct node_rank *rank = node_find(node, world_id, rank_id, &world);

    rank->state = NODE_RANK_RUNNING;
    rank->pid = process->pid;
    rank->cpus = process->cpus ? xstrdup(process->cpus) : NULL;
    world->starting--;
    node_open_streams(world, rank, process->terminal);
    node_catch_up(world, rank);
    node_settle(world, now);
}

void node_rank_ended(struct node *node, const Exit *exit, msec_t now)
{
    struct node_world *world;
    struct node_rank *rank = node_find(node, exit->world, exit->rank, &world);
    Exit full = *exit;

    if (rank->state == NODE_RANK_STARTING) {
        world->starting--;
        full.signal = exit->refusal ? 0 : rank->stop_signal;
    }
    rank->state = NODE_RANK_ENDED;
    full.stopped = rank->stopped && !exit->refusal;
    node_keep_errors(rank, exit->last_errors.data, exit->last_errors.len);
    full.last_errors = node_last_errors(rank);
    rank->exit = wire_copy(&full);
    rank->exit_due = now + node_exit_delay(node, &full);
    buf_clear(&rank->errors);
    report_exit(world, rank, now);
    node_settle(world, now);
}

void node_set_leftovers(struct node *node, bool present, msec_t now)
{
    if (present == node->has_leftovers)
        return;
    node->has_leftovers = present;
    if (present)
        return;
    MAP_EACH (entry, &node->worlds) {
        struct node_world *world = entry->value;

        if (world->last_exit != MSEC_NEVER) {
            node_linger(world, true, now);
            node_settle(world, now);
        }
    }
}

void node_receive(struct node *node, const Msg *msg, msec_t now)
{
    switch (msg->body_case) {
    case MSG__BODY_START:
        start_world(node, msg->start, now);
        break;
    case MSG__BODY_SIGNAL:
        node_take_signal(node, msg->signal, now);
        break;
    case MSG__BODY_CREDIT:
        node_take_credit(node, msg->credit, now);
        break;
    case MSG__BODY_INPUT:
        node_take_input(node, msg->input);
        break;
    default:
        break;
    }
}

void node_tick(struct node *node, msec_t now)
{
    if (now < node->deadline)
        return;
    node->deadline = MSEC_NEVER;
    node_tick_signals(node, now);
    MAP_EACH (entry, &node->worlds) {
        report_exits(entry->value, now);
        node_tick_streams(entry->value, now);
        node_settle(entry->value, now);
    }
}

msec_t node_deadline(const struct node *node)
{
    return node->deadline;
}
