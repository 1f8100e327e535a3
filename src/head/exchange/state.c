/* Sending and describing, for all parts of the exchange. */
#include "head/exchange/state.h"

void send_to_nodes(struct exchange *exchange, const struct idset *nodes, const ProtobufCMessage *body)
{
    if (idset_next(nodes, FIRST_FOREIGN) != ID_NONE) {
        peers_send(exchange, nodes, body);
    } else if (!idset_is_empty(nodes)) {
        if (exchange->peers.foreign_ids && body->descriptor == &release__descriptor)
            connections_count(exchange, (const Release *)body);
        exchange->ops.send(exchange->ctx, nodes, body);
    }
}

void send_to_node(struct exchange *exchange, uint32_t node, const ProtobufCMessage *body)
{
    const struct host *host = map_get(&exchange->hosts, node);

    if (!host || !host->lost)
        send_to_nodes(exchange, IDSET_OF(node), body);
}

void send_reply(struct exchange *exchange, const struct asker *asker, Reply *reply)
{
    reply->id = asker->id;
    reply->protocol = asker->protocol;
    if (!asker->answered)
        send_to_node(exchange, asker->node, &reply->base);
}

void send_outcome(struct exchange *exchange, const struct asker *asker, Outcome outcome)
{
    send_reply(exchange, asker, &(Reply){WIRE(reply), .outcome = outcome});
}

void explain_to_job(struct exchange *exchange, uint32_t job, const char *text)
{
    if (is_foreign(job))
        downstream_explain(exchange, job, text);
    else if (exchange->ops.explain)
        exchange->ops.explain(exchange->ctx, job, text);
}

msec_t deadline_after(uint64_t timeout_ms, msec_t now)
{
    return timeout_ms && timeout_ms < MSEC_NEVER / 2 ? now + (msec_t)timeout_ms : MSEC_NEVER;
}

const char *host_name(const struct exchange *exchange, uint32_t node)
{
    const struct host *host = map_get(&exchange->hosts, peers_host_of(exchange, node));

    return host ? host->names.items[0] : "an unknown host";
}

struct idset *nodes_of_job(struct map *map, uint32_t job)
{
    if (!map_get(map, job))
        map_put(map, job, xcalloc(1, sizeof(struct idset)));
    return map_get(map, job);
}

void world_describe(struct exchange *exchange, struct exchange_world *world, uint32_t job,
                    const struct idset *nodes)
{
    if (!idset_has(&exchange->running, job))
        return;
    struct idset *told = nodes_of_job(&world->told, job), untold = {0};

    IDSET_EACH (node, nodes) {
        if (idset_has(told, node))
            continue;
        const struct host *host = map_get(&exchange->hosts, node);

        if (!host || !host->lost)
            idset_add(&untold, node);
    }
    send_to_nodes(exchange, &untold, &(Describe){WIRE(describe), .world = world->shown, .job = job}.base);
    idset_add_all(told, &untold);
    idset_add_all(&world->known, &untold);
    idset_clear(&untold);
}

bool world_is_acquainted(const struct exchange_world *world, const struct exchange_world *other)
{
    return !other->over && idset_has(&world->jobs, other->spec->job);
}
