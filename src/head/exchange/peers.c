/* Takes messages to and from the links to other launches. */
#include "head/exchange/state.h"

uint32_t peers_new_id(struct exchange *exchange)
{
    return FIRST_FOREIGN + exchange->peers.foreign_ids++;
}

uint32_t peers_host_of(const struct exchange *exchange, uint32_t node)
{
    const struct peer_route *route = map_get(&exchange->peers.routes, node);

    return route ? route->host : node;
}

const char *peers_job_label(const struct exchange *exchange, uint32_t job)
{
    if (is_foreign(job))
        return downstream_label(exchange, job);
    return exchange->ops.job_label ? exchange->ops.job_label(exchange->ctx, job) : "";
}

void peers_send_wrapped(struct exchange *exchange, uint64_t client, ConnectMsg peer,
                        const ProtobufCMessage *body)
{
    struct blob *packed = msg_pack(body);

    peer.message = (ProtobufCBinaryData){packed->size, packed->data};
    exchange->ops.to_peer(exchange->ctx, client, &peer);
    blob_unref(packed);
}

void peers_send(struct exchange *exchange, const struct idset *nodes, const ProtobufCMessage *body)
{
    struct idset own = {0};
    struct map theirs = {0}; /* by the address of a link, its nodes */

    IDSET_EACH (node, nodes) {
        const struct peer_route *route = map_get(&exchange->peers.routes, node);

        if (!is_foreign(node)) {
            idset_add(&own, node);
        } else if (route && route->upstream) {
            upstream_send(exchange, route->upstream, body);
        } else if (route) {
            if (!map_get(&theirs, (uintptr_t)route->downstream))
                map_put(&theirs, (uintptr_t)route->downstream, xcalloc(1, sizeof(struct idset)));
            idset_add(map_get(&theirs, (uintptr_t)route->downstream), route->their_node);
        }
    }
    MAP_EACH (entry, &exchange->peers.downstreams)
        if (map_get(&theirs, (uintptr_t)entry->value))
            downstream_send(exchange, entry->value, map_get(&theirs, (uintptr_t)entry->value), body);
    send_to_nodes(exchange, &own, body);
    map_clear(&theirs, idset_free);
    idset_clear(&own);
}

void exchange_peer_joins(struct exchange *exchange, uint64_t client, uint32_t job, const char *launch)
{
    char *const *above = NULL;
    size_t count = upstream_launches(exchange, job, &above);
    struct strv launches = {0};

    strv_add(&launches, launch);
    strv_extend(&launches, above, count);
    downstream_join(exchange, client, job);
    exchange->ops.to_peer(exchange->ctx, client,
                          &(ConnectMsg){WIRE(connect_msg), .kind = CONNECT_MSG__KIND__WELCOME, .job = job,
                                        .label = (char *)peers_job_label(exchange, job),
                                        .launches = launches.items, .n_launches = launches.count});
    strv_clear(&launches);
}

void exchange_peer_message(struct exchange *exchange, uint64_t client, const ConnectMsg *peer, msec_t now)
{
    struct downstream *downstream = map_get(&exchange->peers.downstreams, client);
    struct upstream *upstream = map_get(&exchange->peers.upstreams, client);

    if (downstream)
        downstream_receive(exchange, downstream, peer, now);
    else if (upstream)
        upstream_receive(exchange, upstream, peer, now);
    else if (peer->kind == CONNECT_MSG__KIND__WELCOME)
        upstream_open(exchange, client, peer);
}

void exchange_job_submitted(struct exchange *exchange, uint64_t client, uint32_t job)
{
    struct upstream *upstream = map_get(&exchange->peers.upstreams, client);

    if (upstream)
        upstream_set_job(upstream, job);
}

void exchange_client_gone(struct exchange *exchange, uint64_t client, msec_t now)
{
    struct downstream *downstream = map_get(&exchange->peers.downstreams, client);
    struct upstream *upstream = map_get(&exchange->peers.upstreams, client);

    if (downstream)
        downstream_close(exchange, downstream, now);
    if (upstream)
        upstream_close(exchange, upstream, now);
}

void peers_forget_stale(struct exchange *exchange, uint32_t job)
{
    for (size_t i = exchange->peers.stale.count; i-- > 0;) {
        struct stale_world *world = &exchange->peers.stale.items[i];

        if (world->job == job) {
            send_to_nodes(exchange, &world->known, &(Forget){WIRE(forget), .world = world->id}.base);
            idset_clear(&world->known);
            VEC_REMOVE(&exchange->peers.stale, i);
        }
    }
}

void peers_clear(struct exchange *exchange)
{
    struct peers *peers = &exchange->peers;

    map_clear(&peers->downstreams, downstream_free);
    map_clear(&peers->upstreams, upstream_free);
    map_clear(&peers->routes, free);
    map_clear(&peers->foreign_jobs, NULL);
    VEC_EACH (connection, &peers->connections)
        free(connection->world);
    VEC_CLEAR(&peers->connections);
    VEC_EACH (world, &peers->stale)
        idset_clear(&world->known);
    VEC_CLEAR(&peers->stale);
    idset_clear(&peers->pmi_jobs);
    idset_clear(&peers->port_jobs);
}
