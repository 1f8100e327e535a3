/* Passes up what a job's servers ask of other launches, and hands them the answers.
 *
 * All of the job's names are kept upstream, and a copy here. Whatever has gone up is remembered until it is
 * answered. So when the upstream launch ends, the job goes on by itself with nothing lost. */
#include "head/exchange/state.h"
#include "lib/wire/procs.h"

struct upstream {
    uint64_t client;
    uint32_t job;  /* 0 until it is submitted */
    uint32_t node; /* stands for the upstream launch when that asks for a rank's values */
    ConnectMsg *welcome;
    struct map worlds;   /* by name, a struct remote_world */
    struct map requests; /* by the id that it has up there, a struct pending_request */
    struct map arrives;  /* an index of struct pending_arrive, by arrive_key() */
    uint64_t last_request;
    bool target_departed; /* the job that was named has ended, or its failure has been told */
};

/* A world from up there that our servers have been told of. */
struct remote_world {
    World *shown;
    char *label;
    struct idset known; /* nodes */
    bool direct, departed;
};

struct pending_request {
    struct asker asker;
    Request *request;
};

struct pending_arrive {
    uint32_t node;
    Arrive *arrive; /* without its data */
};

void upstream_open(struct exchange *exchange, uint64_t client, const ConnectMsg *welcome)
{
    struct upstream *link = xmalloc(sizeof *link);

    *link =
        (struct upstream){.client = client, .node = peers_new_id(exchange), .welcome = wire_copy(welcome)};
    map_put(&exchange->peers.upstreams, client, link);
    map_put(&exchange->peers.routes, link->node,
            xmemdup(&(struct peer_route){.upstream = link, .host = link->node}, sizeof(struct peer_route)));
}

void upstream_set_job(struct upstream *link, uint32_t job)
{
    link->job = job;
}

static void remote_world_free(void *value)
{
    struct remote_world *world = value;

    wire_free(world->shown);
    free(world->label);
    idset_clear(&world->known);
    free(world);
}

static void pending_request_free(void *value)
{
    wire_free(((struct pending_request *)value)->request);
    free(value);
}

static void drop_arrive(struct upstream *link, const char *key, struct pending_arrive *pending)
{
    index_remove(&link->arrives, key, pending);
    wire_free(pending->arrive);
    free(pending);
}

/* The oldest of some collective, or NULL. Sets `key`, which the caller frees. */
static struct pending_arrive *any_arrive(const struct upstream *link, char **key)
{
    if (!link->arrives.count)
        return NULL;
    *key = xstrdup(link->arrives.first->name);
    return ((struct map *)link->arrives.first->value)->first->value;
}

void upstream_free(void *value)
{
    struct upstream *link = value;
    char *key;

    for (struct pending_arrive *pending; (pending = any_arrive(link, &key)); free(key))
        drop_arrive(link, key, pending);
    map_clear(&link->arrives, NULL);
    map_clear(&link->requests, pending_request_free);
    map_clear(&link->worlds, remote_world_free);
    wire_free(link->welcome);
    free(link);
}

struct upstream *upstream_of(const struct exchange *exchange, uint32_t job)
{
    MAP_EACH (entry, &exchange->peers.upstreams)
        if (job && ((struct upstream *)entry->value)->job == downstream_target(exchange, job))
            return entry->value;
    return NULL;
}

size_t upstream_launches(const struct exchange *exchange, uint32_t job, char *const **ids)
{
    const struct upstream *link = upstream_of(exchange, job);

    *ids = link ? link->welcome->launches : NULL;
    return link ? link->welcome->n_launches : 0;
}

void upstream_name_world(const struct exchange *exchange, uint32_t id, ConnectMsg *peer)
{
    MAP_EACH (link, &exchange->peers.upstreams) {
        MAP_EACH (entry, &((struct upstream *)link->value)->worlds) {
            const struct remote_world *world = entry->value;

            if (world->shown->id == id) {
                peer->world = world->shown->name;
                peer->label = world->label;
            }
        }
    }
}

void upstream_tell(struct exchange *exchange, uint32_t job, const ConnectMsg *peer)
{
    const struct upstream *link = upstream_of(exchange, job);
    ConnectMsg copy = *peer;

    copy.job = job;
    if (link)
        exchange->ops.to_peer(exchange->ctx, link->client, &copy);
}

/* The layout has the nodes that messages go to, and each of those is named after its host. */
void upstream_announce(struct exchange *exchange, const struct exchange_world *world)
{
    World *spec = wire_copy(world->spec);

    foreign_world_name_hosts(exchange, spec);
    upstream_tell(exchange, spec->job,
                  &(ConnectMsg){WIRE(connect_msg), .kind = CONNECT_MSG__KIND__WORLD, .spec = spec,
                                .label = (char *)peers_job_label(exchange, spec->job)});
    wire_free(spec);
}

static void pass_up(struct exchange *exchange, const struct upstream *link, const struct asker *from,
                    const ProtobufCMessage *body)
{
    const struct exchange_world *world = map_get(&exchange->worlds, from->world);

    peers_send_wrapped(exchange, link->client,
                       (ConnectMsg){WIRE(connect_msg), .kind = CONNECT_MSG__KIND__UP, .job = from->job,
                                    .n_nodes = 1, .nodes = &(uint32_t){from->node},
                                    .world = world ? world->spec->name : NULL,
                                    .libpmix = libpmix_choice_made(exchange, from->job)},
                       body);
}

void upstream_send(struct exchange *exchange, struct upstream *link, const ProtobufCMessage *body)
{
    const Reply *reply = (const Reply *)body;

    if (body->descriptor == &reply__descriptor)
        pass_up(
            exchange, link, &(struct asker){0},
            &(Fetched){WIRE(fetched), .id = reply->id, .outcome = reply->outcome, .data = reply->data}.base);
}

static bool is_elsewhere(const struct exchange *exchange, const char *world)
{
    return *world && !map_get_name(&exchange->named, world);
}

static bool belongs_upstream(const struct exchange *exchange, const struct asker *asker,
                             const Request *request)
{
    switch (request->what_case) {
    case REQUEST__WHAT_PUBLISH:
    case REQUEST__WHAT_UNPUBLISH:
        return true;
    case REQUEST__WHAT_LOOKUP:
        return !pubsub_is_only_here(exchange, asker, request->lookup);
    case REQUEST__WHAT_GET:
        return request->get->proc && is_elsewhere(exchange, request->get->proc->world);
    case REQUEST__WHAT_AWAIT_END:
        return is_elsewhere(exchange, request->await_end->world);
    case REQUEST__WHAT_QUERY:
        for (size_t i = 0; i < request->query->n_questions; i++)
            if (is_elsewhere(exchange, request->query->questions[i]->world))
                return true;
        return false;
    default:
        return false;
    }
}

bool upstream_takes_request(struct exchange *exchange, const struct asker *asker, const Request *request)
{
    struct upstream *link = upstream_of(exchange, asker->job);
    Request renumbered = *request;

    if (!link || !belongs_upstream(exchange, asker, request))
        return false;
    struct pending_request pending = {*asker, wire_copy(request)};
    renumbered.id = ++link->last_request;
    map_put(&link->requests, renumbered.id, xmemdup(&pending, sizeof pending));
    pass_up(exchange, link, asker, &renumbered.base);
    return true;
}

/* Tells one server's use of a collective from all others. The caller frees it. */
static char *arrive_key(uint32_t node, uint32_t job, const char *collective)
{
    return xasprintf("%u %u %s", node, job, collective);
}

bool upstream_takes_arrive(struct exchange *exchange, uint32_t node, const Arrive *arrive)
{
    struct upstream *link = upstream_of(exchange, arrive->job);
    bool spans = false;
    Arrive bare = *arrive;

    for (size_t i = 0; link && i < arrive->n_members; i++)
        spans |= is_elsewhere(exchange, arrive->members[i]->world);
    if (!spans)
        return false;
    char *collective = collective_key(arrive->kind, arrive->group, arrive->members, arrive->n_members);
    char *key = arrive_key(node, arrive->job, collective);

    bare.data.len = 0;
    index_add(&link->arrives, key,
              xmemdup(&(struct pending_arrive){node, wire_copy(&bare)}, sizeof(struct pending_arrive)));
    pass_up(exchange, link, &(struct asker){.node = node, .job = arrive->job}, &arrive->base);
    free(key);
    free(collective);
    return true;
}

void upstream_share_event(struct exchange *exchange, uint32_t node, const Event *event)
{
    const struct upstream *link = upstream_of(exchange, event->job);

    if (link)
        pass_up(exchange, link, &(struct asker){.node = node, .job = event->job}, &event->base);
}

static void take_reply(struct exchange *exchange, struct upstream *link, Reply *reply)
{
    struct pending_request *pending = map_remove(&link->requests, reply->id);

    if (!pending)
        return;
    send_reply(exchange, &pending->asker, reply);
    pubsub_follow(exchange, &pending->asker, pending->request, reply->outcome);
    pending_request_free(pending);
}

static void take_release(struct exchange *exchange, struct upstream *link, const struct idset *nodes,
                         const Release *release)
{
    char *collective = collective_key(release->kind, release->group, release->members, release->n_members);

    IDSET_EACH (node, nodes) {
        char *key = arrive_key(node, release->job, collective);
        const struct map *waiting = index_get(&link->arrives, key);

        if (waiting->count)
            drop_arrive(link, key, waiting->first->value);
        free(key);
    }
    free(collective);
    send_to_nodes(exchange, nodes, &release->base);
}

static void take_describe(struct exchange *exchange, struct upstream *link, const ConnectMsg *peer,
                          const struct idset *nodes, const World *theirs)
{
    struct exchange_world *own = map_get_name(&exchange->named, theirs->name);
    struct remote_world *world = map_get_name(&link->worlds, theirs->name);

    if (own)
        world_describe(exchange, own, peer->job, nodes);
    if (own || !idset_has(&exchange->running, peer->job))
        return;
    if (!world) {
        world = xmalloc(sizeof *world);
        *world =
            (struct remote_world){.shown = foreign_world_show(exchange, theirs, peers_new_id(exchange), NULL),
                                  .label = xstrdup(peer->label),
                                  .direct = peer->direct};
        map_put_name(&link->worlds, theirs->name, world);
    }
    idset_add_all(&world->known, nodes);
    send_to_nodes(exchange, nodes, &(Describe){WIRE(describe), .world = world->shown, .job = peer->job}.base);
}

static void take_fetch(struct exchange *exchange, const struct upstream *link, const ConnectMsg *peer,
                       const Fetch *fetch, msec_t now)
{
    Proc proc = {WIRE(proc), .world = peer->world, .rank = fetch->rank};
    struct asker asker = {
        .id = fetch->id, .node = link->node, .deadline = deadline_after(fetch->timeout_ms, now)};

    dmodex_get(exchange, &asker, &(Get){WIRE(get), .proc = &proc, .key = fetch->key}, fetch->timeout_ms);
}

/* One that was raised here has reached our servers already. */
static void take_event(struct exchange *exchange, const struct idset *nodes, const Event *event)
{
    if (event->source && is_elsewhere(exchange, event->source->world) &&
        idset_has(&exchange->running, event->job))
        send_to_nodes(exchange, nodes, &event->base);
}

static void forget(struct exchange *exchange, struct upstream *link, struct remote_world *world)
{
    send_to_nodes(exchange, &world->known, &(Forget){WIRE(forget), .world = world->shown->id}.base);
    remote_world_free(map_remove_name(&link->worlds, world->shown->name));
}

static void take_message(struct exchange *exchange, struct upstream *link, const ConnectMsg *peer, Msg *msg,
                         msec_t now)
{
    struct remote_world *world = map_get_name(&link->worlds, peer->world);
    struct idset nodes = {0};

    for (size_t i = 0; i < peer->n_nodes; i++)
        idset_add(&nodes, peer->nodes[i]);
    if (msg->body_case == MSG__BODY_REPLY) {
        take_reply(exchange, link, msg->reply);
    } else if (msg->body_case == MSG__BODY_RELEASE) {
        msg->release->job = peer->job;
        take_release(exchange, link, &nodes, msg->release);
    } else if (msg->body_case == MSG__BODY_DESCRIBE && msg->describe->world) {
        take_describe(exchange, link, peer, &nodes, msg->describe->world);
    } else if (msg->body_case == MSG__BODY_FETCH) {
        take_fetch(exchange, link, peer, msg->fetch, now);
    } else if (msg->body_case == MSG__BODY_EVENT) {
        msg->event->job = peer->job;
        take_event(exchange, &nodes, msg->event);
    } else if (msg->body_case == MSG__BODY_GONE && world) {
        msg->gone->world = world->shown->id;
        send_to_nodes(exchange, &nodes, &msg->gone->base);
    } else if (msg->body_case == MSG__BODY_FORGET && world) {
        forget(exchange, link, world);
    } else if (msg->body_case == MSG__BODY_NOTICE) {
        explain_to_job(exchange, peer->job, msg->notice->text);
    }
    idset_clear(&nodes);
}

static void take_departure(struct exchange *exchange, struct upstream *link, const ConnectMsg *peer)
{
    struct remote_world *world = map_get_name(&link->worlds, peer->world);

    link->target_departed |= strcmp(peer->label, link->welcome->label) == 0;
    if (peer->broke)
        connections_warn(exchange, peer->label);
    if (world) {
        world->departed = true;
        connections_end(exchange, world->shown, world->label, peer->broke);
    } else {
        downstream_departed(exchange, peer->world, peer->label, peer->broke);
    }
}

void upstream_receive(struct exchange *exchange, struct upstream *link, const ConnectMsg *peer, msec_t now)
{
    Msg *msg =
        peer->kind == CONNECT_MSG__KIND__DOWN ? msg_unpack(peer->message.data, peer->message.len) : NULL;

    if (msg) {
        take_message(exchange, link, peer, msg, now);
    } else if (peer->kind == CONNECT_MSG__KIND__TAKEN && peer->n_ranks) {
        pubsub_taken(exchange, peer->world, peer->ranks[0], peer->text);
    } else if (peer->kind == CONNECT_MSG__KIND__DEPARTED && is_elsewhere(exchange, peer->world)) {
        take_departure(exchange, link, peer);
    } else if (peer->kind == CONNECT_MSG__KIND__CLOSED) {
        if (link->welcome->job && !link->target_departed)
            connections_warn(exchange, link->welcome->label);
        upstream_close(exchange, link, now);
    }
    wire_free(msg);
}

char *upstream_describe(const struct exchange *exchange, uint32_t job)
{
    const struct upstream *link = upstream_of(exchange, job);

    if (!link)
        return NULL;
    MAP_EACH (entry, &link->requests) {
        const struct pending_request *pending = entry->value;
        const Request *request = pending->request;

        if (pending->asker.job == job && request->what_case == REQUEST__WHAT_LOOKUP &&
            request->lookup->n_keys)
            return pubsub_describe_lookup(exchange, &pending->asker, request->lookup);
    }
    return link->arrives.count || link->requests.count
               ? xasprintf("an answer by way of job %s", link->welcome->label)
               : NULL;
}

/* The upstream launch's own worlds have gone with it. Those of other launches may live on, out of reach. */
static void lose_world(struct exchange *exchange, const struct upstream *link,
                       const struct remote_world *world)
{
    if (world->direct) {
        connections_end(exchange, world->shown, world->label, true);
    } else if (connections_exist(exchange, world->shown->name)) {
        char *text = xasprintf("job %s has ended, through which this job has met job %s\n"
                               "the two go on, but neither will be told if the other fails",
                               link->welcome->label, world->label);

        explain_to_job(exchange, link->job, text);
        free(text);
    }
}

void upstream_close(struct exchange *exchange, struct upstream *link, msec_t now)
{
    uint32_t job = link->job;
    char *key;

    MAP_EACH (entry, &link->worlds) {
        struct remote_world *world = entry->value;

        if (!world->departed)
            lose_world(exchange, link, world);
        /* Ranks may still read what they have learnt of it. */
        VEC_PUSH(&exchange->peers.stale, (struct stale_world){job, world->shown->id, world->known});
        world->known = (struct idset){0};
    }
    map_remove(&exchange->peers.upstreams, link->client);
    free(map_remove(&exchange->peers.routes, link->node));
    MAP_EACH (entry, &link->requests) {
        const struct pending_request *pending = entry->value;

        serve_request(exchange, &pending->asker, pending->request);
    }
    for (struct pending_arrive *pending; (pending = any_arrive(link, &key)); free(key)) {
        collectives_arrive(exchange, pending->node, pending->arrive, now);
        drop_arrive(link, key, pending);
    }
    upstream_free(link);
    if (!idset_has(&exchange->running, job))
        peers_forget_stale(exchange, job);
}
