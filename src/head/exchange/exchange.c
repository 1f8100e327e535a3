/* Keeps the hosts and worlds that the exchange knows, and hands each message to the part that serves it. */
#include "head/exchange/state.h"
#include "lib/base/buf.h"
#include "lib/wire/layout.h"

/* A parent may ask about children that have ended. The limit keeps a loop of spawns at a flat cost. */
enum {
    MAX_KEPT_WORLDS = 16
};

struct exchange *exchange_new(const struct exchange_ops *ops, void *ctx)
{
    struct exchange *exchange = xmalloc(sizeof *exchange);

    *exchange = (struct exchange){.ops = *ops, .ctx = ctx};
    return exchange;
}

static void host_free(void *value)
{
    struct host *host = value;

    if (host)
        strv_clear(&host->names);
    free(host);
}

static void world_free(void *value)
{
    struct exchange_world *world = value;

    if (world->shown != world->spec)
        wire_free(world->shown);
    wire_free(world->spec);
    free(world->node_of);
    idset_clear(&world->nodes);
    idset_clear(&world->known);
    map_clear(&world->told, idset_free);
    idset_clear(&world->ended);
    idset_clear(&world->jobs);
    VEC_CLEAR(&world->awaiting);
    free(world);
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    collectives_clear(exchange);
    pubsub_clear(exchange);
    name_advice_clear(exchange);
    peers_clear(exchange);
    libpmix_choice_clear(exchange);
    dmodex_drop_all(exchange);
    VEC_CLEAR(&exchange->timeouts.heap);
    map_clear(&exchange->hosts_by_name, NULL);
    map_clear(&exchange->groups, wire_free);
    map_clear(&exchange->named, NULL);
    map_clear(&exchange->worlds, world_free);
    map_clear(&exchange->hosts, host_free);
    VEC_CLEAR(&exchange->kept);
    idset_clear(&exchange->running);
    idset_clear(&exchange->warned);
    free(exchange);
}

void exchange_add_node(struct exchange *exchange, uint32_t node, const char *name, char *const *aliases,
                       size_t alias_count)
{
    struct host *host = xcalloc(1, sizeof *host);

    host->node = node;
    strv_add(&host->names, name);
    for (size_t i = 0; i < alias_count; i++)
        if (*aliases[i] && strcmp(aliases[i], name) != 0)
            strv_add(&host->names, aliases[i]);

    struct host *old = map_put(&exchange->hosts, node, host);
    if (old)
        map_remove_name(&exchange->hosts_by_name, old->names.items[0]);
    host_free(old);
    if (!map_get_name(&exchange->hosts_by_name, name))
        map_put_name(&exchange->hosts_by_name, name, host);
}

void exchange_node_lost(struct exchange *exchange, uint32_t node, msec_t now)
{
    struct host *host = map_get(&exchange->hosts, node);

    if (host)
        host->lost = true;
    MAP_EACH (entry, &exchange->worlds)
        idset_remove(&((struct exchange_world *)entry->value)->known, node);
    collectives_node_lost(exchange, node);
    dmodex_fail(exchange, node, ID_NONE, ID_NONE);
}

char *exchange_aliases(const struct exchange *exchange, const World *world)
{
    struct idset nodes = {0};
    struct buf text = {0};

    layout_nodes(world, &nodes);
    IDSET_EACH (node, &nodes) {
        const struct host *host = map_get(&exchange->hosts, peers_host_of(exchange, node));

        for (size_t i = 1; host && i < host->names.count; i++)
            buf_printf(&text, "%s%s", i > 1 ? "," : "", host->names.items[i]);
        buf_puts(&text, ";");
    }
    idset_clear(&nodes);
    return buf_take(&text);
}

void world_take(struct exchange *exchange, World *spec, World *shown)
{
    struct exchange_world *world = xcalloc(1, sizeof *world);
    struct exchange_world *parent = spec->parent ? map_get_name(&exchange->named, spec->parent->world) : NULL;

    world->spec = spec;
    world->shown = shown;
    world->node_of = layout_expand(spec);
    layout_nodes(spec, &world->nodes);
    idset_add_all(&world->known, &world->nodes);
    idset_add_all(nodes_of_job(&world->told, spec->job), &world->nodes);
    idset_add(&world->jobs, spec->job);
    idset_add(&exchange->running, spec->job);
    map_put(&exchange->worlds, spec->id, world);
    map_put_name(&exchange->named, spec->name, world);
    libpmix_choice_add_world(exchange, world);
    if (upstream_of(exchange, spec->job))
        upstream_announce(exchange, world);
    if (parent) {
        world_describe(exchange, parent, spec->job, &world->nodes);
        world_describe(exchange, world, spec->job, &parent->nodes);
    }
}

void exchange_add_world(struct exchange *exchange, const World *spec)
{
    World *copy = wire_copy(spec);

    world_take(exchange, copy, copy);
}

struct idset world_running_ranks(const struct exchange_world *world)
{
    struct idset ranks = {0};
    uint32_t from = 0;

    IDSET_EACH_RANGE (ended, &world->ended) {
        if (from < ended.first)
            idset_add_range(&ranks, from, ended.first - 1);
        from = ended.last + 1;
    }
    if (from < world->spec->size)
        idset_add_range(&ranks, from, world->spec->size - 1);
    return ranks;
}

static void tell_upstream(struct exchange *exchange, const World *world, const struct idset *ranks, bool lost,
                          bool broke)
{
    ConnectMsg *peer = wire_copy(&(ConnectMsg){WIRE(connect_msg), .kind = CONNECT_MSG__KIND__RANKS_ENDED,
                                               .world = world->name, .lost = lost, .broke = broke});

    IDSET_EACH (rank, ranks)
        WIRE_APPEND(peer, ranks, rank);
    upstream_tell(exchange, world->job, peer);
    wire_free(peer);
}

/* For the jobs of other launches that are connected to it, a world departs once: when it fails, or ends. */
static void depart(struct exchange *exchange, struct exchange_world *world, bool broke)
{
    if (exchange->peers.foreign_ids && !world->departed)
        connections_end(exchange, world->shown, peers_job_label(exchange, world->spec->job), broke);
    if (broke && !world->departed && is_foreign(world->spec->id))
        connections_warn(exchange, peers_job_label(exchange, world->spec->job));
    world->departed = true;
}

void world_end_ranks(struct exchange *exchange, struct exchange_world *world, const struct idset *ranks,
                     bool lost, bool broke, msec_t now)
{
    if (idset_is_empty(ranks))
        return;
    idset_add_all(&world->ended, ranks);
    world->failed |= lost;
    if (upstream_of(exchange, world->spec->job))
        tell_upstream(exchange, world->spec, ranks, lost, broke);
    if (lost)
        name_advice_ranks_lost(exchange, world->spec, ranks, now);
    if (lost && world->spec->recoverable)
        events_loss(exchange, world, ranks);
    if (broke && (!world->spec->recoverable || idset_count(&world->ended) == world->spec->size))
        depart(exchange, world, true);
    libpmix_choice_ranks_ended(exchange, world, ranks);
    pubsub_ranks_ended(exchange, world, ranks);
    collectives_ranks_ended(exchange, world, ranks);
}

void exchange_ranks_ended(struct exchange *exchange, uint32_t id, const struct idset *ranks, bool lost,
                          msec_t now)
{
    struct exchange_world *world = map_get(&exchange->worlds, id);
    bool broke = false;

    if (!world)
        return;
    if (lost && exchange->ops.is_active)
        IDSET_EACH (rank, ranks)
            broke |= exchange->ops.is_active(exchange->ctx, id, rank);
    world_end_ranks(exchange, world, ranks, lost, broke, now);
}

static void drop_groups_of(struct exchange *exchange, const struct exchange_world *world)
{
    MAP_EACH (entry, &exchange->groups) {
        const Arrive *group = entry->value;
        bool others_run = false;

        for (size_t i = 0; i < group->n_members; i++) {
            const struct exchange_world *member = map_get_name(&exchange->named, group->members[i]->world);

            others_run |= member && member != world && !member->over;
        }
        if (!others_run)
            wire_free(map_remove_name(&exchange->groups, entry->name));
    }
}

static void forget(struct exchange *exchange, struct exchange_world *world)
{
    uint32_t id = world->spec->id;

    dmodex_fail(exchange, ID_NONE, ID_NONE, id);
    send_to_nodes(exchange, &world->known, &(Forget){WIRE(forget), .world = id}.base);
    map_remove_name(&exchange->named, world->spec->name);
    world_free(map_remove(&exchange->worlds, id));
}

static bool is_needed(const struct exchange *exchange, const struct exchange_world *world)
{
    MAP_EACH (entry, &exchange->worlds)
        if (world_is_acquainted(world, entry->value))
            return true;
    return false;
}

/* `world` is NULL if it has been forgotten. */
static void send_end(struct exchange *exchange, const struct asker *asker, const struct exchange_world *world)
{
    send_outcome(exchange, asker, world && world->failed ? OUTCOME__OUTCOME_FAILED : OUTCOME__OUTCOME_OK);
}

void exchange_world_ended(struct exchange *exchange, uint32_t id, msec_t now)
{
    struct exchange_world *world = map_get(&exchange->worlds, id);

    if (!world || world->over)
        return;
    struct idset rest = world_running_ranks(world);
    exchange_ranks_ended(exchange, id, &rest, false, now);
    idset_clear(&rest);

    world->over = true;
    depart(exchange, world, false);
    upstream_tell(
        exchange, world->spec->job,
        &(ConnectMsg){WIRE(connect_msg), .kind = CONNECT_MSG__KIND__WORLD_ENDED, .world = world->spec->name});
    VEC_EACH (asker, &world->awaiting)
        send_end(exchange, asker, world);
    drop_groups_of(exchange, world);
    VEC_PUSH(&exchange->kept, world);
    for (size_t i = exchange->kept.count; i-- > 0;) {
        struct exchange_world *kept = exchange->kept.items[i];

        if (exchange->kept.count - i > MAX_KEPT_WORLDS || !is_needed(exchange, kept)) {
            VEC_REMOVE(&exchange->kept, i);
            forget(exchange, kept);
        }
    }
}

void exchange_job_ended(struct exchange *exchange, uint32_t job, msec_t now)
{
    upstream_tell(exchange, job, &(ConnectMsg){WIRE(connect_msg), .kind = CONNECT_MSG__KIND__JOB_ENDED});
    connections_job_ended(exchange, job);
    peers_forget_stale(exchange, job);
    pubsub_job_ended(exchange, job);
    name_advice_forget(exchange, job);
    libpmix_choice_job_ended(exchange, job);
    dmodex_fail(exchange, ID_NONE, job, ID_NONE);
    idset_remove(&exchange->running, job);
    idset_remove(&exchange->warned, job);
    MAP_EACH (entry, &exchange->worlds) {
        struct idset *told = map_remove(&((struct exchange_world *)entry->value)->told, job);

        if (told)
            idset_free(told);
    }
}

static void await_end(struct exchange *exchange, const struct asker *asker, const AwaitEnd *asked)
{
    struct exchange_world *world = map_get_name(&exchange->named, asked->world);

    if (world && !world->over)
        VEC_PUSH(&world->awaiting, *asker);
    else
        send_end(exchange, asker, world);
}

/* Every host of a job may have the same to say. */
static void warn_once(struct exchange *exchange, const struct asker *asker, const char *text)
{
    if (!idset_has(&exchange->warned, asker->job))
        explain_to_job(exchange, asker->job, text);
    idset_add(&exchange->warned, asker->job);
    send_outcome(exchange, asker, OUTCOME__OUTCOME_OK);
}

void serve_request(struct exchange *exchange, const struct asker *asker, const Request *request)
{
    const struct exchange_world *world = map_get(&exchange->worlds, asker->world);

    if (request->what_case == REQUEST__WHAT_GET)
        dmodex_get(exchange, asker, request->get, request->timeout_ms);
    else if (request->what_case == REQUEST__WHAT_QUERY)
        queries_answer(exchange, asker, request->query);
    else if (request->what_case == REQUEST__WHAT_SIGNAL_RANKS)
        events_signal(exchange, asker, request->signal_ranks);
    else if (request->what_case == REQUEST__WHAT_AWAIT_END)
        await_end(exchange, asker, request->await_end);
    else if (request->what_case == REQUEST__WHAT_LIBPMIX)
        libpmix_choice_request(exchange, asker, request->libpmix);
    else if (!world)
        send_outcome(exchange, asker, OUTCOME__OUTCOME_MEMBER_GONE);
    else if (request->what_case == REQUEST__WHAT_PUBLISH)
        pubsub_publish(exchange, asker, request->publish);
    else if (request->what_case == REQUEST__WHAT_LOOKUP)
        pubsub_lookup(exchange, asker, request->lookup);
    else if (request->what_case == REQUEST__WHAT_UNPUBLISH)
        pubsub_unpublish(exchange, asker, request->unpublish);
    else if (request->what_case == REQUEST__WHAT_WARNING)
        warn_once(exchange, asker, request->warning);
    else
        send_outcome(exchange, asker, OUTCOME__OUTCOME_UNSUPPORTED);
}

static void serve(struct exchange *exchange, uint32_t node, const Request *request, msec_t now)
{
    const struct exchange_world *world = map_get(&exchange->worlds, request->world);
    struct asker asker = {.id = request->id,
                          .protocol = request->protocol,
                          .node = node,
                          .job = world ? world->spec->job : request->job,
                          .world = request->world,
                          .rank = request->rank,
                          .asked = now,
                          .deadline = deadline_after(request->timeout_ms, now)};

    if (world && !is_foreign(asker.job))
        connections_note_request(exchange, asker.job, request);
    if (!upstream_takes_request(exchange, &asker, request))
        serve_request(exchange, &asker, request);
}

void exchange_receive(struct exchange *exchange, uint32_t node, const Msg *msg, msec_t now)
{
    if (msg->body_case == MSG__BODY_ARRIVE && !upstream_takes_arrive(exchange, node, msg->arrive))
        collectives_arrive(exchange, node, msg->arrive, now);
    else if (msg->body_case == MSG__BODY_REQUEST)
        serve(exchange, node, msg->request, now);
    else if (msg->body_case == MSG__BODY_FETCHED)
        dmodex_fetched(exchange, msg->fetched);
    else if (msg->body_case == MSG__BODY_EVENT)
        events_route(exchange, node, msg->event);
}

void exchange_tick(struct exchange *exchange, msec_t now)
{
    timeouts_run(&exchange->timeouts, exchange, now);
}

msec_t exchange_deadline(const struct exchange *exchange)
{
    return timeouts_next(&exchange->timeouts);
}

char *exchange_describe_wait(const struct exchange *exchange, uint32_t job, const struct map *arrived)
{
    char *text = pubsub_describe(exchange, job);

    if (!text)
        text = upstream_describe(exchange, job);
    if (!text)
        text = dmodex_describe(exchange, job);
    return text ? text : collectives_describe(exchange, job, arrived);
}
