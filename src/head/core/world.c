#include "head/core/world.h"

#include "head/core/crash_report.h"
#include "head/core/detached.h"
#include "head/core/early_exit.h"
#include "head/core/exit_policy.h"
#include "head/core/failure_messages.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/joining.h"
#include "head/core/scheduler.h"
#include "head/core/spawn.h"
#include "head/core/timeline.h"
#include "head/core/tuning.h"
#include "head/exchange/exchange.h"
#include "lib/base/words.h"
#include "lib/placement/names.h"
#include "lib/placement/policy.h"
#include "lib/wire/layout.h"
#include "lib/wire/name_runs.h"
#include "lib/wire/rank_batch.h"

enum {
    OUTPUT_BUDGET = 8 << 20, /* for all of a world's standard output, and as much for its errors */
    MIN_WINDOW = 256,
    MAX_WINDOW = 1 << 20,
    DRAIN_TIMEOUT_MS =
        1000, /* after its last exit, other worlds hear of its end even if leftovers hold its streams */
    MAX_LAST_ERRORS = 64, /* failed ranks of a job whose last words are kept, and as many stopped ones */
    BATCHED_SIZE = 1024,  /* from so many ranks on, good news comes in batches */
    BATCH_MS = 100,
    LEAST_FENCE_LIMIT = 16 << 20,
    FIRST_MASTER_PORT = 20000,
    MASTER_PORTS = 10000,
    MASTER_PORT_STEP =
        3181, /* from a taken port: far from those of the next worlds, and in the end to each */
};

static void describe_apps(World *wire, const JobSpec *spec, const struct placed *placed)
{
    for (size_t app = 0; app < spec->n_apps; app++) {
        WIRE_APPEND(wire, app_sizes, placed->app_sizes[app]);
        for (size_t i = 0; i < spec->apps[app]->n_psets; i++) {
            Pair *pset = wire_new(&pair__descriptor);

            pset->key = xstrdup(spec->apps[app]->psets[i]);
            pset->value = xasprintf("%zu", app);
            WIRE_APPEND(wire, psets, pset);
        }
    }
}

static void describe_hosts(struct world *world, const struct placed *placed)
{
    struct buf names = {0};

    layout_encode(world->wire, placed->host_of);
    layout_nodes(world->wire, &world->nodes);
    IDSET_EACH (node, &world->nodes)
        buf_printf(&names, "%s%s", names.size ? "," : "", hosts_name(world->job->head, node));
    world->wire->hosts = buf_take(&names);
}

/* Every host gets all that a fence collects. A few hosts may have much, up to 4 GiB between them. */
static uint64_t fence_limit(const struct world *world)
{
    uint64_t share = (4ULL << 30) / idset_count(&world->nodes);

    if (world->job->spec->fence_limit)
        return world->job->spec->fence_limit;
    return share > LEAST_FENCE_LIMIT ? share : LEAST_FENCE_LIMIT;
}

static void describe(struct world *world, const struct placed *placed)
{
    struct job *job = world->job;
    World *wire = world->wire = wire_new(&world__descriptor);
    uint32_t slots = scheduler_universe(job), ranks = job->attempt.running + placed->size;

    wire->id = ++job->head->last_world;
    wire->job = job->id;
    wire->name = xasprintf("tutti-%s@%u", job->head->config.secret, wire->id);
    wire->size = placed->size;
    wire->universe_size = job->spec->universe_size ? job->spec->universe_size : slots > ranks ? slots : ranks;
    wire->recoverable = job->spec->recoverable;
    describe_apps(wire, world->spec, placed);
    describe_hosts(world, placed);
    wire->fence_limit = fence_limit(world);
    wire->aliases = exchange_aliases(job->head->exchange, wire);
}

static void occupy(struct world *world, struct rank *rank, uint32_t node, const Placement *placement)
{
    rank->node = node;
    rank->slots = scheduler_rank_slots(world->job, placement, node);
    for (uint32_t slot = 0; slot < rank->slots; slot++)
        scheduler_take_slot(world->job, node);
    rank->gpus = placement->gpus_per_rank;
    world->job->head->hosts.items[node].busy_gpus += rank->gpus;
}

struct world *world_new(struct job *job, const struct placed *placed, struct spawn *spawn)
{
    struct world *world = xmalloc(sizeof *world);

    *world = (struct world){
        .job = job, .ordinal = ++job->attempt.ordinals, .spawn = spawn, .uninitialized_rank = ID_NONE};
    world->start_deadline = world->uninitialized_rank_deadline = world->doubt_deadline = MSEC_NEVER;
    world->spec = job->spec;
    if (job->takes_turns && !spawn && !job->restarts)
        job->queue_time = job->head->now - job->submitted;
    if (spawn) {
        world->spec = spawn->spec;
        spawn->spec = NULL;
    }
    world->program = xstrdup(basename(world->spec->apps[0]->argv[0]));
    describe(world, placed);
    world->ranks = xcalloc(placed->size, sizeof *world->ranks);
    for (uint32_t app = 0, rank = 0; app < world->spec->n_apps; app++)
        for (uint32_t end = rank + placed->app_sizes[app]; rank < end; rank++)
            occupy(world, &world->ranks[rank], placed->host_of[rank], policy_of_app(world->spec, app));
    world->has_neighbours = neighbours_world_placed(world, placed);
    world->running = placed->size;
    job->attempt.running += placed->size;
    idset_add_all(&job->nodes, &world->nodes);
    map_put(&job->head->worlds, world->wire->id, world);
    VEC_PUSH(&job->attempt.live, world);
    return world;
}

const struct rank_details *rank_details(const struct rank *rank)
{
    static const struct rank_details none;

    return rank->details ? rank->details : &none;
}

struct rank_details *rank_make_details(struct rank *rank)
{
    if (!rank->details)
        rank->details = xcalloc(1, sizeof *rank->details);
    return rank->details;
}

static void details_free(struct rank_details *details)
{
    if (!details)
        return;
    wire_free(details->profile);
    free(details->last_errors.data);
    free(details);
}

static void drop_spec(struct world *world)
{
    if (world->spec != world->job->spec)
        wire_free(world->spec);
    world->spec = NULL;
}

void world_free(struct world *world)
{
    for (uint32_t rank = 0; rank < world->wire->size; rank++)
        details_free(world->ranks[rank].details);
    map_clear(&world->stacks, free);
    map_clear(&world->input.granted, free);
    drop_spec(world);
    spawn_free(world->spawn);
    idset_clear(&world->nodes);
    idset_clear(&world->unstarted);
    idset_clear(&world->undrained);
    idset_clear(&world->doubtful);
    map_clear(&world->untold_losses, idset_free);
    wire_free(world->wire);
    free(world->ranks);
    free(world->program);
    free(world);
}

static bool inherits_stdin(const struct world *world)
{
    int32_t rank = world->spec->stdin_rank;

    return world->job->submit->offers_stdin && rank >= 0 && (uint32_t)rank < world->wire->size &&
           world->job->head->hosts.items[world->ranks[rank].node].hello->shares_stdin;
}

/* "localhost" would lead the other hosts to themselves. */
static const char *master_host(const struct world *world)
{
    const struct head *head = world->job->head;
    const char *name = hosts_name(head, world->ranks[0].node);

    if (head->joining) /* a pod's name means nothing to other pods */
        return joining_address(head->joining, world->ranks[0].node);
    return names_loopback(name) ? head->config.host : name;
}

/* Differs between launches and between a pool's worlds, lies below the ephemeral ports, and was free when
 * rank 0's node started. */
static uint32_t master_port(const struct world *world)
{
    const struct head *head = world->job->head;
    const Hello *hello = head->hosts.items[world->ranks[0].node].hello;
    uint32_t index = (strtoul(head->config.id, NULL, 16) + world->wire->id) % MASTER_PORTS;
    struct idset taken = {0};

    for (size_t i = 0; hello && i < hello->n_taken_ports; i++)
        idset_add(&taken, hello->taken_ports[i]);
    for (int tries = 0; tries < MASTER_PORTS && idset_has(&taken, FIRST_MASTER_PORT + index); tries++)
        index = (index + MASTER_PORT_STEP) % MASTER_PORTS;
    idset_clear(&taken);
    return FIRST_MASTER_PORT + index;
}

/* The time-out has two parts, so that a head or a host that has just come back gets the second to catch up.
 */
static void set_start_deadline(struct world *world)
{
    const struct head *head = world->job->head;
    msec_t timeout = (msec_t)head->config.pool->start_timeout_ms;

    world->start_deadline = head->now + (world->seemed_slow ? timeout / 4 : timeout - timeout / 4);
}

static void send_start(const struct world *world, Start start)
{
    World brief;

    name_runs_shorten(&start, &brief);
    head_to_nodes(world->job->head, &world->nodes, &start.base);
    wire_free(start.hosts);
    wire_free(start.aliases);
}

void world_start(struct world *world)
{
    struct job *job = world->job;
    struct head *head = job->head;
    uint32_t size = world->wire->size, share = OUTPUT_BUDGET / size;
    bool may_move = (job->submit->detached || head->joining) && world->ordinal == 1;
    Resume resume = may_move ? detached_describe_try(world) : (Resume){0};
    Tuning tuning = tuning_decide(world);
    Start start = {WIRE(start),
                   .ordinal = world->ordinal,
                   .resume = may_move && head->joining ? &resume : NULL,
                   .world = world->wire,
                   .spec = world->spec,
                   .job_id = job->label,
                   .restart_count = job->restarts,
                   .output_window = share < MIN_WINDOW   ? MIN_WINDOW
                                    : share > MAX_WINDOW ? MAX_WINDOW
                                                         : share,
                   .batch_ms = size >= BATCHED_SIZE ? BATCH_MS : 0,
                   .inherit_stdin = inherits_stdin(world),
                   .shared = job->takes_turns,
                   .tuning = &tuning,
                   .has_neighbours = world->has_neighbours,
                   .master_host = (char *)master_host(world),
                   .master_moved = world->ordinal == 1 && job_hosts_master_moved(job, world->ranks[0].node),
                   .master_port = master_port(world)};

    idset_add_all(&world->unstarted, &world->nodes);
    idset_add_all(&world->undrained, &world->nodes);
    idset_add_all(&job->unclean, &world->nodes);
    set_start_deadline(world);
    world->launched = true;
    job->attempt.started += size;
    exchange_add_world(head->exchange, world->wire);
    send_start(world, start);
    head_to_client(head, job->client,
                   &(Launched){WIRE(launched), .world = world->wire, .ordinal = world->ordinal,
                               .resume = may_move ? &resume : NULL, .only_node = head->joining != NULL,
                               .output_window = start.output_window, .try_number = timeline_try(job),
                               .host_timeout_ms = head->config.pool->host_timeout_ms}
                        .base);

    char *hosts = hosts_names(head, &world->nodes);
    timeline_add(job,
                 &(struct timeline_event){world->ordinal == 1 ? "start" : "spawn", .nodes = &world->nodes},
                 "%s %u rank%s of %s on %s", world->ordinal == 1 ? "starting" : "spawning", size,
                 plural(size), world->program, hosts);
    free(hosts);
    job_touch(job);
}

static void vacate(struct world *world, struct rank *rank, RankStatus__State state)
{
    struct head *head = world->job->head;

    rank->state = state;
    rank->rss_kb = 0;
    rank->waiting = rank->paused = false;
    world->last_exit = head->now;
    world->running--;
    world->job->attempt.running--;
    head->hosts.items[rank->node].busy -= rank->slots;
    head->hosts.items[rank->node].busy_gpus -= rank->gpus;
    neighbours_rank_ended(world);
    head->reschedule |= head->queue.count > 0 || !idset_is_empty(&head->spawning);
    job_touch(world->job);
}

void world_abandon(struct world *world)
{
    for (uint32_t rank = 0; rank < world->wire->size; rank++)
        if (rank_is_live(&world->ranks[rank]))
            vacate(world, &world->ranks[rank], RANK_STATUS__STATE__NOT_STARTED);
}

void world_tell_exchange(struct world *world, uint32_t rank, bool lost)
{
    struct head *head = world->job->head;

    exchange_ranks_ended(head->exchange, world->wire->id, IDSET_OF(rank), lost, head->now);
}

/* A rank that runs on the node that speaks of it, or NULL. */
static struct rank *live_rank(struct world *world, uint32_t number, uint32_t node)
{
    struct rank *rank = number < world->wire->size ? &world->ranks[number] : NULL;

    return rank && rank->node == node && rank_is_live(rank) ? rank : NULL;
}

static void on_started(struct world *world, uint32_t node, const Started *started)
{
    struct buf bindings = {0};
    uint32_t number = 0;

    for (size_t i = 0; i < started->n_steps && i < started->n_pids; i++) {
        number += started->steps[i];

        struct rank *rank = live_rank(world, number, node);
        if (!rank)
            continue;
        rank->pid = started->pids[i];
        if (rank->pid)
            rank->state = RANK_STATUS__STATE__RUNNING;
        else if (world->spawn)
            spawn_doom(world);
        if (rank->pid && i < started->n_cpus) {
            char *name = world_name_rank(world, number);

            buf_printf(&bindings, "%s: %s\n", name, started->cpus[i]);
            free(name);
        }
    }
    if (bindings.size)
        head_to_client(world->job->head, world->job->client,
                       &(Notice){WIRE(notice), .job = world->job->id, .text = bindings.data}.base);
    buf_clear(&bindings);
    if (started->at_home && !world->job->told_at_home && !world->job->submit->quiet)
        timeline_say(world->job, "advice",
                     "%s lacks the directory '%s', so ranks start in the home directory on such hosts\n"
                     "name a directory that every host has with --wdir",
                     hosts_name(world->job->head, node), world->spec->cwd);
    world->job->told_at_home |= started->at_home;
    idset_remove(&world->unstarted, node);
}

static void on_phase(struct world *world, struct rank *rank, const Phase *phase)
{
    uint8_t bit = phase->protocol == PROTOCOL__PROTOCOL_PMI ? 2 : 1;

    if (phase->active && !rank->active)
        rank->inits++;
    rank->active = phase->active ? rank->active | bit : rank->active & ~bit;
    rank->left_pmi = !phase->active && phase->protocol == PROTOCOL__PROTOCOL_PMI && !rank->finalizes_at_exit;
    rank->finalizes_at_exit = phase->finalizes_at_exit;
    if (phase->active)
        early_exit_initialized(world, phase->rank);
}

static void on_exit_of(struct world *world, struct rank *rank, const Exit *exit)
{
    struct attempt *attempt = &world->job->attempt;

    crash_report_note(world, exit);
    rank->code = exit->code;
    rank->signal = exit->signal;
    rank->max_rss_kb = exit->max_rss_kb;
    rank->cpu_ms = exit->cpu_ms;
    if (exit->profile)
        rank_make_details(rank)->profile = wire_copy(exit->profile);
    vacate(world, rank,
           exit->refusal   ? RANK_STATUS__STATE__NOT_STARTED
           : exit->stopped ? RANK_STATUS__STATE__STOPPED
           : exit->signal  ? RANK_STATUS__STATE__KILLED
                           : RANK_STATUS__STATE__EXITED);
    exit_policy_exit(world, exit);
    bool suspect = exit->code || exit->signal || rank->active || world->uninitialized_rank == exit->rank;
    uint64_t *kept = exit->stopped && !rank->aborted ? &attempt->stopped_errors : &attempt->last_errors;
    if (exit->last_errors.len && (suspect || exit->stopped) &&
        ((*kept)++ < MAX_LAST_ERRORS || world_is_cause(world, exit->rank)))
        rank_make_details(rank)->last_errors = (ProtobufCBinaryData){
            exit->last_errors.len, xmemdup(exit->last_errors.data, exit->last_errors.len)};
}

static uint32_t subject_world(const Msg *msg, uint32_t *rank)
{
    switch (msg->body_case) {
    case MSG__BODY_PHASE:
        *rank = msg->phase->rank;
        return msg->phase->world;
    case MSG__BODY_ABORT:
        *rank = msg->abort->rank;
        return msg->abort->world;
    case MSG__BODY_EXIT:
        *rank = msg->exit->rank;
        return msg->exit->world;
    case MSG__BODY_RANK_BATCH:
        return msg->rank_batch->world;
    default:
        return msg->body_case == MSG__BODY_STARTED ? msg->started->world : msg->drained->world;
    }
}

struct sender {
    struct head *head;
    uint32_t node;
};

static void receive_batched(void *ctx, const Msg *msg)
{
    const struct sender *sender = ctx;

    world_receive(sender->head, sender->node, msg);
}

void world_receive(struct head *head, uint32_t node, const Msg *msg)
{
    uint32_t number = ID_NONE;
    struct world *world = map_get(&head->worlds, subject_world(msg, &number));

    if (!world)
        return;
    struct rank *rank = live_rank(world, number, node);
    if (msg->body_case == MSG__BODY_RANK_BATCH)
        rank_batch_each(msg->rank_batch, receive_batched, &(struct sender){head, node});
    else if (msg->body_case == MSG__BODY_STARTED)
        on_started(world, node, msg->started);
    else if (msg->body_case == MSG__BODY_DRAINED)
        idset_remove(&world->undrained, node);
    else if (rank && msg->body_case == MSG__BODY_PHASE && msg->phase->alone && *msg->phase->alone)
        early_exit_alone(world, msg->phase->rank, msg->phase->alone);
    else if (rank && msg->body_case == MSG__BODY_PHASE)
        on_phase(world, rank, msg->phase);
    else if (rank && msg->body_case == MSG__BODY_ABORT)
        exit_policy_abort(world, msg->abort);
    else if (rank)
        on_exit_of(world, rank, msg->exit);
    job_touch(world->job);
}

void world_host_lost(struct world *world, uint32_t node, struct idset *ranks)
{
    layout_ranks_on(world->wire, node, ranks);
    IDSET_EACH (number, ranks) {
        if (rank_is_live(&world->ranks[number]))
            vacate(world, &world->ranks[number], RANK_STATUS__STATE__UNKNOWN);
        else
            idset_remove(ranks, number);
    }
    if (idset_remove(&world->unstarted, node) && world->spawn)
        spawn_doom(world);
    idset_remove(&world->undrained, node);
}

/* A silent host has a time-out of its own; any other must have started its ranks by now. */
static void check_slow_starts(struct world *world)
{
    struct head *head = world->job->head;
    struct idset slow = {0};

    IDSET_EACH (node, &world->unstarted)
        if (!head->hosts.items[node].silent)
            idset_add(&slow, node);
    if (world->seemed_slow && !idset_is_empty(&slow))
        exit_policy_slow_start(world, &slow);
    world->seemed_slow = !world->seemed_slow && !idset_is_empty(&slow);
    set_start_deadline(world);
    head_due(head, world->start_deadline);
    idset_clear(&slow);
}

bool world_advance(struct world *world)
{
    struct head *head = world->job->head;

    if (!idset_is_empty(&world->unstarted) && head_due(head, world->start_deadline))
        check_slow_starts(world);
    bool ended = world->running == 0 && idset_is_empty(&world->undrained);
    bool over = ended || (world->running == 0 && head_due(head, world->last_exit + DRAIN_TIMEOUT_MS));
    exit_policy_advance(world);
    failure_messages_losses(world, world->running == 0);
    if (world->spawn && idset_is_empty(&world->unstarted) && (over || !world->doomed))
        spawn_answer(world);
    if (over && world->launched && idset_is_empty(&world->doubtful))
        exchange_world_ended(head->exchange, world->wire->id, head->now);
    if (!ended || !idset_is_empty(&world->doubtful))
        return true;
    map_remove(&head->worlds, world->wire->id);
    drop_spec(world);
    if (world->launched)
        head_to_client(head, world->job->client, &(Drained){WIRE(drained), .world = world->wire->id}.base);
    return false;
}

bool world_is_cause(const struct world *world, uint32_t rank)
{
    return world->job->attempt.cause.ordinal == world->ordinal && world->job->attempt.cause.rank == rank;
}

struct world *world_first(const struct job *job)
{
    if (job->attempt.live.count && job->attempt.live.items[0]->ordinal == 1)
        return job->attempt.live.items[0];
    VEC_EACH (world, &job->attempt.past)
        if ((*world)->ordinal == 1)
            return *world;
    return NULL;
}

char *world_name_ranks(const struct world *world, const struct idset *ranks)
{
    char *list = idset_format(ranks);
    struct buf name = {0};

    buf_printf(&name, "rank%s %s", plural(idset_count(ranks)), list);
    if (world->ordinal > 1)
        buf_printf(&name, " of spawned world %u (%s)", world->ordinal, world->program);
    free(list);
    return buf_take(&name);
}

char *world_locate_ranks(const struct world *world, const struct idset *ranks)
{
    struct idset nodes = {0};

    IDSET_EACH (rank, ranks)
        idset_add(&nodes, world->ranks[rank].node);
    char *who = world_name_ranks(world, ranks), *where = hosts_names(world->job->head, &nodes);
    char *text = xasprintf("%s on %s", who, where);
    free(who);
    free(where);
    idset_clear(&nodes);
    return text;
}

char *world_name_rank(const struct world *world, uint32_t rank)
{
    char *ranks = world_locate_ranks(world, IDSET_OF(rank));
    uint32_t pid = world->ranks[rank].pid;
    char *name = pid ? xasprintf("%s (pid %u)", ranks, pid) : xstrdup(ranks);

    free(ranks);
    return name;
}
