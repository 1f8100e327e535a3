#include "lib/wire/last_words.h"
#include "lib/wire/layout.h"
#include "lib/wire/rank_ranges.h"
#include "supervisor/core/state.h"

struct local_job *local_job_new(uint32_t id, bool in_allocation, const struct local_job_ops *ops, void *ctx)
{
    struct local_job *local = xmalloc(sizeof *local);

    *local = (struct local_job){
        .id = id, .in_allocation = in_allocation, .ops = ops, .ctx = ctx, .deadline = MSEC_NEVER};
    return local;
}

static void world_free(void *arg)
{
    struct local_world *world = arg;

    for (struct local_rank *rank = world->ranks; rank < world->ranks + world->count; rank++) {
        free(rank->cpus);
        wire_free(rank->exit);
        buf_clear(&rank->errors);
        for (int i = 0; i < 2; i++) {
            if (rank->streams[i].lines)
                buf_clear(&rank->streams[i].lines->held);
            free(rank->streams[i].lines);
            buf_clear(&rank->streams[i].early_log);
        }
    }
    buf_clear(&world->input.waiting);
    VEC_CLEAR(&world->input.readers);
    free(world->ranks);
    free(world);
}

void local_job_free(struct local_job *local)
{
    if (!local)
        return;
    map_clear(&local->worlds, world_free);
    VEC_CLEAR(&local->dedup.events);
    free(local);
}

static int compare_rank(const void *key, const void *element)
{
    uint32_t id = *(const uint32_t *)key, other = ((const struct local_rank *)element)->id;

    return (id > other) - (id < other);
}

struct local_rank *local_job_find(const struct local_job *local, uint32_t world_id, uint32_t rank,
                                  struct local_world **world)
{
    *world = map_get(&local->worlds, world_id);
    return *world ? bsearch(&rank, (*world)->ranks, (*world)->count, sizeof(struct local_rank), compare_rank)
                  : NULL;
}

void local_job_wake_at(struct local_job *local, msec_t when)
{
    local->deadline = msec_min(local->deadline, when);
}

static struct local_world *world_new(struct local_job *local, const Start *start, const struct idset *ranks)
{
    struct local_world *world = xmalloc(sizeof *world);
    size_t count = idset_count(ranks);

    *world = (struct local_world){
        .local = local,
        .id = start->world->id,
        .job = start->world->job,
        .window = start->output_window,
        .count = count,
        .starting = count,
        .unreported = count,
        .ranks = xcalloc(count, sizeof(struct local_rank)),
        .report_bindings = start->spec->report_bindings,
        .leased = start->spec->restarts > 0,
        .last_exit = MSEC_NEVER,
        .input.shared = start->spec->n_stdin_ranks > 0,
    };
    struct local_rank *rank = world->ranks;
    IDSET_EACH (id, ranks) {
        (rank++)->id = id;
        if (!start->inherit_stdin && rank_reads_input(start->spec, id))
            VEC_PUSH(&world->input.readers, (struct local_reader){.rank = id});
    }
    return world;
}

static void start_world(struct local_job *local, const Start *start, msec_t now)
{
    struct idset mine = {0};

    layout_ranks_on(start->world, local->id, &mine);
    struct local_world *world = world_new(local, start, &mine);
    idset_clear(&mine);
    map_put(&local->worlds, world->id, world);

    uint32_t *ranks = xcalloc(world->count, sizeof *ranks);
    for (size_t i = 0; i < world->count; i++)
        ranks[i] = world->ranks[i].id;
    local->ops->launch(local->ctx, &(struct local_launch){start, world->count, ranks});
    free(ranks);
    local_job_settle(world, now);
}

static void send_started(const struct local_world *world)
{
    uint32_t *steps = xcalloc(2 * world->count, sizeof *steps);
    Started started = {WIRE(started),  .world = world->id,     .n_steps = world->count,
                       .steps = steps, .n_pids = world->count, .pids = steps + world->count};

    started.at_home = world->at_home;
    if (world->report_bindings) {
        started.n_cpus = world->count;
        started.cpus = xcalloc(world->count, sizeof(char *));
    }
    for (size_t i = 0; i < world->count; i++) {
        started.steps[i] = world->ranks[i].id - (i ? world->ranks[i - 1].id : 0);
        started.pids[i] = world->ranks[i].pid;
        if (started.cpus)
            started.cpus[i] = world->ranks[i].cpus ? world->ranks[i].cpus : "";
    }
    world->local->ops->send(world->local->ctx, &started.base);
    free(started.cpus);
    free(steps);
}

static void report_exit(struct local_world *world, struct local_rank *rank, msec_t now)
{
    struct local_job *local = world->local;

    if (!rank->exit || !world->announced)
        return;
    if (now < rank->exit_due) {
        local_job_wake_at(local, rank->exit_due);
        return;
    }
    local->ops->send(local->ctx, &rank->exit->base);
    wire_free(rank->exit);
    rank->exit = NULL;
    if (--world->unreported == 0) {
        world->last_exit = now;
        local_job_linger(world, rank->stop_signal, now);
    }
}

static void report_exits(struct local_world *world, msec_t now)
{
    for (size_t i = 0; i < world->count; i++)
        report_exit(world, &world->ranks[i], now);
}

void local_job_settle(struct local_world *world, msec_t now)
{
    struct local_job *local = world->local;

    if (!world->announced && world->starting == 0) {
        world->announced = true;
        send_started(world);
        local_job_invite_input(world);
        local_job_watch_streams(world, now);
        report_exits(world, now);
    }
    if (world->unreported || world->open_streams || (local->has_leftovers && local->worlds.count == 1))
        return;
    local_job_finish_input(world);
    local->ops->send(local->ctx, &(Drained){WIRE(drained), .world = world->id}.base);
    map_remove(&local->worlds, world->id);
    local->ops->release(local->ctx, world->id);
    world_free(world);
    if (local->worlds.count == 0)
        local->deadline = signal_dedup_deadline(&local->dedup);
}

void local_job_rank_started(struct local_job *local, uint32_t world_id, uint32_t rank_id,
                            const struct local_process *process, msec_t now)
{
    struct local_world *world;
    struct local_rank *rank = local_job_find(local, world_id, rank_id, &world);

    rank->state = LOCAL_RANK_RUNNING;
    rank->pid = process->pid;
    rank->cpus = process->cpus ? xstrdup(process->cpus) : NULL;
    world->at_home |= process->at_home;
    world->starting--;
    local_job_open_streams(world, rank, process->terminal);
    local_job_catch_up(world, rank);
    local_job_settle(world, now);
}

void local_job_rank_ended(struct local_job *local, const Exit *exit, msec_t now)
{
    struct local_world *world;
    struct local_rank *rank = local_job_find(local, exit->world, exit->rank, &world);
    Exit full = *exit;

    if (rank->state == LOCAL_RANK_STARTING) {
        world->starting--;
        full.signal = exit->refusal ? 0 : rank->stop_signal;
    }
    rank->state = LOCAL_RANK_ENDED;
    full.stopped = rank->stopped && !exit->refusal;
    local_job_keep_errors(rank, exit->last_errors.data, exit->last_errors.len);
    full.last_errors = local_job_last_errors(rank);
    rank->exit = wire_copy(&full);
    if (!full.last_words && (full.code || full.signal || full.stopped))
        rank->exit->last_words = last_words_read(buf_text(&rank->errors), rank->errors.size);
    rank->exit_due = now + local_job_exit_delay(local, &full);
    buf_clear(&rank->errors);
    report_exit(world, rank, now);
    local_job_settle(world, now);
}

void local_job_set_leftovers(struct local_job *local, bool present, msec_t now)
{
    if (present == local->has_leftovers)
        return;
    local->has_leftovers = present;
    if (present)
        return;
    MAP_EACH (entry, &local->worlds) {
        struct local_world *world = entry->value;

        if (world->last_exit != MSEC_NEVER) {
            local_job_linger(world, true, now);
            local_job_settle(world, now);
        }
    }
}

void local_job_receive(struct local_job *local, const Msg *msg, msec_t now)
{
    switch (msg->body_case) {
    case MSG__BODY_START:
        start_world(local, msg->start, now);
        break;
    case MSG__BODY_SIGNAL:
        local_job_take_signal(local, msg->signal, now);
        break;
    case MSG__BODY_CREDIT:
        local_job_take_credit(local, msg->credit, now);
        break;
    case MSG__BODY_INPUT:
        local_job_take_input(local, msg->input);
        break;
    default:
        break;
    }
}

void local_job_tick(struct local_job *local, msec_t now)
{
    if (now < local->deadline)
        return;
    local->deadline = MSEC_NEVER;
    local_job_tick_signals(local, now);
    MAP_EACH (entry, &local->worlds) {
        report_exits(entry->value, now);
        local_job_tick_streams(entry->value, now);
        local_job_settle(entry->value, now);
    }
}

msec_t local_job_deadline(const struct local_job *local)
{
    return local->deadline;
}
