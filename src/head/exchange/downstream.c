/* Gives a downstream launch's jobs, nodes and worlds numbers of our own, so that the rest of the exchange can
 * serve them as it does ours. */
#include "head/exchange/state.h"
#include "lib/wire/layout.h"

struct downstream {
    uint64_t client;
    uint32_t target;  /* the job of ours that it has named */
    struct map jobs;  /* by its number, a struct foreign_job */
    struct map nodes; /* by its number, a uint32_t: ours */
};

struct foreign_job {
    struct downstream *link;
    uint32_t ours, theirs;
    char *label;
};

void downstream_join(struct exchange *exchange, uint64_t client, uint32_t job)
{
    struct downstream link = {.client = client, .target = job};

    if (!map_get(&exchange->peers.downstreams, client))
        map_put(&exchange->peers.downstreams, client, xmemdup(&link, sizeof link));
}

static void foreign_job_free(void *value)
{
    free(((struct foreign_job *)value)->label);
    free(value);
}

void downstream_free(void *value)
{
    struct downstream *link = value;

    map_clear(&link->jobs, foreign_job_free);
    map_clear(&link->nodes, free);
    free(link);
}

uint32_t downstream_target(const struct exchange *exchange, uint32_t job)
{
    const struct foreign_job *foreign = map_get(&exchange->peers.foreign_jobs, job);

    return foreign ? foreign->link->target : job;
}

const char *downstream_label(const struct exchange *exchange, uint32_t job)
{
    const struct foreign_job *foreign = map_get(&exchange->peers.foreign_jobs, job);

    return foreign ? foreign->label : "";
}

static uint32_t take_job(struct exchange *exchange, struct downstream *link, uint32_t theirs,
                         const char *label)
{
    struct foreign_job *job = map_get(&link->jobs, theirs);

    if (!job) {
        job =
            xmemdup(&(struct foreign_job){link, peers_new_id(exchange), theirs, xstrdup(label)}, sizeof *job);
        map_put(&link->jobs, theirs, job);
        map_put(&exchange->peers.foreign_jobs, job->ours, job);
    }
    return job->ours;
}

static uint32_t take_node(struct exchange *exchange, struct downstream *link, uint32_t theirs, uint32_t host)
{
    uint32_t *ours = map_get(&link->nodes, theirs);

    if (!ours) {
        struct peer_route route = {.downstream = link, .their_node = theirs, .host = host};

        ours = xmemdup(&(uint32_t){peers_new_id(exchange)}, sizeof *ours);
        map_put(&link->nodes, theirs, ours);
        map_put(&exchange->peers.routes, *ours, xmemdup(&route, sizeof route));
    }
    return *ours;
}

static void take_world(struct exchange *exchange, struct downstream *link, const ConnectMsg *peer)
{
    World bare = *peer->spec;
    uint32_t *node_of = layout_expand(peer->spec), *host_of;

    bare.id = peers_new_id(exchange);
    bare.job = take_job(exchange, link, peer->job, peer->label);
    bare.n_layout = 0;
    World *spec = wire_copy(&bare), *shown = foreign_world_show(exchange, peer->spec, bare.id, &host_of);

    for (uint32_t rank = 0; rank < spec->size; rank++)
        node_of[rank] = take_node(exchange, link, node_of[rank], host_of[rank]);
    layout_encode(spec, node_of);
    world_take(exchange, spec, shown);
    free(node_of);
    free(host_of);
}

static void end_ranks(struct exchange *exchange, struct exchange_world *world, const ConnectMsg *peer,
                      msec_t now)
{
    struct idset ranks = {0};

    for (size_t i = 0; i < peer->n_ranks; i++)
        if (peer->ranks[i] < world->spec->size)
            idset_add(&ranks, peer->ranks[i]);
    world_end_ranks(exchange, world, &ranks, peer->lost, peer->broke, now);
    idset_clear(&ranks);
}

static void take_message(struct exchange *exchange, const struct foreign_job *job, const ConnectMsg *peer,
                         const struct exchange_world *world, msec_t now)
{
    const uint32_t *node = peer->n_nodes ? map_get(&job->link->nodes, peer->nodes[0]) : NULL;
    Msg *msg = node ? msg_unpack(peer->message.data, peer->message.len) : NULL;

    if (!msg)
        return;
    if (peer->libpmix)
        libpmix_choice_request(exchange, &(struct asker){.job = job->ours}, peer->libpmix);
    if (msg->body_case == MSG__BODY_ARRIVE) {
        msg->arrive->job = job->ours;
    } else if (msg->body_case == MSG__BODY_EVENT) {
        msg->event->job = job->ours;
    } else if (msg->body_case == MSG__BODY_REQUEST) {
        msg->request->job = job->ours;
        msg->request->world = world ? world->spec->id : 0;
    }
    exchange_receive(exchange, *node, msg, now);
    wire_free(msg);
}

static void take_fetched(struct exchange *exchange, const ConnectMsg *peer)
{
    Msg *msg = msg_unpack(peer->message.data, peer->message.len);

    if (msg && msg->body_case == MSG__BODY_FETCHED)
        dmodex_fetched(exchange, msg->fetched);
    wire_free(msg);
}

void downstream_receive(struct exchange *exchange, struct downstream *link, const ConnectMsg *peer,
                        msec_t now)
{
    const struct foreign_job *job = map_get(&link->jobs, peer->job);
    struct exchange_world *world = map_get_name(&exchange->named, peer->world);

    if (world && (!job || world->spec->job != job->ours))
        world = NULL;
    if (peer->kind == CONNECT_MSG__KIND__WORLD && peer->spec &&
        !map_get_name(&exchange->named, peer->spec->name))
        take_world(exchange, link, peer);
    else if (peer->kind == CONNECT_MSG__KIND__RANKS_ENDED && world)
        end_ranks(exchange, world, peer, now);
    else if (peer->kind == CONNECT_MSG__KIND__WORLD_ENDED && world)
        exchange_world_ended(exchange, world->spec->id, now);
    else if (peer->kind == CONNECT_MSG__KIND__JOB_ENDED && job)
        exchange_job_ended(exchange, job->ours, now);
    else if (peer->kind == CONNECT_MSG__KIND__UP && job)
        take_message(exchange, job, peer, world, now);
    else if (peer->kind == CONNECT_MSG__KIND__UP)
        take_fetched(exchange, peer);
}

/* The job that a message is for, and the world that it is about. 0 for none. */
static void find_subjects(const Msg *msg, uint32_t *job, uint32_t *world)
{
    *job = msg->body_case == MSG__BODY_DESCRIBE  ? msg->describe->job
           : msg->body_case == MSG__BODY_RELEASE ? msg->release->job
           : msg->body_case == MSG__BODY_EVENT   ? msg->event->job
                                                 : 0;
    *world = msg->body_case == MSG__BODY_DESCRIBE ? msg->describe->world->id
             : msg->body_case == MSG__BODY_FETCH  ? msg->fetch->world
             : msg->body_case == MSG__BODY_GONE   ? msg->gone->world
             : msg->body_case == MSG__BODY_FORGET ? msg->forget->world
                                                  : 0;
}

void downstream_send(struct exchange *exchange, struct downstream *link, const struct idset *their_nodes,
                     const ProtobufCMessage *body)
{
    Msg msg = msg_wrap(body);
    ConnectMsg peer = {WIRE(connect_msg), .kind = CONNECT_MSG__KIND__DOWN};
    VEC(uint32_t) nodes = {0};
    uint32_t job_id, world_id;

    find_subjects(&msg, &job_id, &world_id);
    const struct foreign_job *job = map_get(&exchange->peers.foreign_jobs, job_id);
    const struct exchange_world *world = map_get(&exchange->worlds, world_id);

    peer.job = job ? job->theirs : 0;
    if (world) {
        peer.world = world->spec->name;
        peer.label = (char *)peers_job_label(exchange, world->spec->job);
        peer.direct = !is_foreign(world_id);
    } else if (world_id) {
        upstream_name_world(exchange, world_id, &peer);
    }
    IDSET_EACH (node, their_nodes)
        VEC_PUSH(&nodes, node);
    peer.nodes = nodes.items;
    peer.n_nodes = nodes.count;
    peers_send_wrapped(exchange, link->client, peer, body);
    VEC_CLEAR(&nodes);
}

void downstream_explain(struct exchange *exchange, uint32_t job, const char *text)
{
    const struct foreign_job *foreign = map_get(&exchange->peers.foreign_jobs, job);

    if (foreign)
        peers_send_wrapped(
            exchange, foreign->link->client,
            (ConnectMsg){WIRE(connect_msg), .kind = CONNECT_MSG__KIND__DOWN, .job = foreign->theirs},
            &(Notice){WIRE(notice), .text = (char *)text}.base);
}

void downstream_name_taken(struct exchange *exchange, const struct asker *owner, const Proc *publisher,
                           const char *key)
{
    const struct foreign_job *foreign = map_get(&exchange->peers.foreign_jobs, owner->job);

    if (foreign)
        exchange->ops.to_peer(exchange->ctx, foreign->link->client,
                              &(ConnectMsg){WIRE(connect_msg), .kind = CONNECT_MSG__KIND__TAKEN,
                                            .text = (char *)key, .world = publisher->world, .n_ranks = 1,
                                            .ranks = &(uint32_t){publisher->rank}});
}

void downstream_departed(struct exchange *exchange, const char *world, const char *label, bool broke)
{
    MAP_EACH (entry, &exchange->peers.downstreams)
        exchange->ops.to_peer(exchange->ctx, entry->id,
                              &(ConnectMsg){WIRE(connect_msg), .kind = CONNECT_MSG__KIND__DEPARTED,
                                            .world = (char *)world, .label = (char *)label, .broke = broke});
}

/* A world of the job that has not ended, or NULL. */
static struct exchange_world *find_running(const struct exchange *exchange, uint32_t job)
{
    MAP_EACH (entry, &exchange->worlds) {
        struct exchange_world *world = entry->value;

        if (world->spec->job == job && !world->over)
            return world;
    }
    return NULL;
}

static void lose_job(struct exchange *exchange, uint32_t job, msec_t now)
{
    for (struct exchange_world *world; (world = find_running(exchange, job));) {
        struct idset rest = world_running_ranks(world);

        world_end_ranks(exchange, world, &rest, true, true, now);
        idset_clear(&rest);
        exchange_world_ended(exchange, world->spec->id, now);
    }
    exchange_job_ended(exchange, job, now);
}

void downstream_close(struct exchange *exchange, struct downstream *link, msec_t now)
{
    map_remove(&exchange->peers.downstreams, link->client);
    MAP_EACH (entry, &link->jobs) {
        const struct foreign_job *job = entry->value;

        lose_job(exchange, job->ours, now);
        map_remove(&exchange->peers.foreign_jobs, job->ours);
    }
    MAP_EACH (entry, &link->nodes) {
        uint32_t node = *(uint32_t *)entry->value;

        exchange_node_lost(exchange, node, now);
        free(map_remove(&exchange->peers.routes, node));
    }
    downstream_free(link);
}
