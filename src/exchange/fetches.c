/* Values on demand: the head keeps none, and passes each Get on to the node of the rank. */
#include "exchange/state.h"
#include "wire/procs.h"

struct fetch {
    struct asker asker;
    uint32_t node, world, rank;
};

void fetches_get(struct exchange *exchange, const struct asker *asker, const Get *get, uint64_t timeout_ms)
{
    struct world *world = get->proc ? map_get_name(&exchange->named, get->proc->world) : NULL;

    if (!world || (get->proc->rank != RANK_ALL && get->proc->rank >= world->spec->size)) {
        send_outcome(exchange, asker, OUTCOME__OUTCOME_NOT_FOUND);
        return;
    }
    world_describe(exchange, world, IDSET_OF(asker->node));
    if (get->proc->rank == RANK_ALL) {
        send_outcome(exchange, asker, OUTCOME__OUTCOME_OK);
        return;
    }

    struct fetch fetch = {*asker, world->node_of[get->proc->rank], world->spec->id, get->proc->rank};
    if (!idset_has(&world->known, fetch.node)) {
        send_outcome(exchange, asker, OUTCOME__OUTCOME_NOT_FOUND);
        return;
    }
    map_put(&exchange->fetches, ++exchange->last_fetch, xmemdup(&fetch, sizeof fetch));
    send_to_node(exchange, fetch.node,
                 &(Fetch){WIRE(fetch), .id = exchange->last_fetch, .world = fetch.world, .rank = fetch.rank,
                          .key = get->key, .timeout_ms = timeout_ms}
                      .base);
}

static void finish(struct exchange *exchange, uint64_t id, Outcome outcome, ProtobufCBinaryData data)
{
    struct fetch *fetch = map_remove(&exchange->fetches, id);

    if (fetch)
        send_reply(exchange, &fetch->asker, &(Reply){WIRE(reply), .outcome = outcome, .data = data});
    free(fetch);
}

void fetches_fetched(struct exchange *exchange, const Fetched *fetched)
{
    finish(exchange, fetched->id, fetched->outcome, fetched->data);
}

void fetches_fail(struct exchange *exchange, uint32_t node, uint32_t world)
{
    MAP_EACH (entry, &exchange->fetches) {
        const struct fetch *fetch = entry->value;

        if (fetch->node == node || fetch->world == world)
            finish(exchange, entry->id, OUTCOME__OUTCOME_NOT_FOUND, (ProtobufCBinaryData){0});
    }
}

void fetches_tick(struct exchange *exchange, msec_t now)
{
    MAP_EACH (entry, &exchange->fetches)
        if (has_expired(exchange, ((struct fetch *)entry->value)->asker.deadline, now))
            finish(exchange, entry->id, OUTCOME__OUTCOME_TIMED_OUT, (ProtobufCBinaryData){0});
}

char *fetches_describe(const struct exchange *exchange, uint32_t job)
{
    MAP_EACH (entry, &exchange->fetches) {
        const struct fetch *fetch = entry->value;
        const struct world *world = map_get(&exchange->worlds, fetch->world);

        if (world->spec->job == job)
            return xasprintf("get: %s waits for the values of rank %u on %s",
                             host_name(exchange, fetch->asker.node), fetch->rank,
                             host_name(exchange, fetch->node));
    }
    return NULL;
}
