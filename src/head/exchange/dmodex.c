/* Values on demand: the head keeps none, and passes each Get on to the node of the rank. */
#include "head/exchange/state.h"
#include "lib/wire/procs.h"

struct pending_get {
    struct asker asker;
    uint32_t node, job, world, rank;
    uint64_t id;
    struct timeout timeout;
};

static void finish(struct exchange *exchange, uint64_t id, Outcome outcome, ProtobufCBinaryData data)
{
    struct pending_get *fetch = map_remove(&exchange->fetches, id);

    if (!fetch)
        return;
    timeouts_set(&exchange->timeouts, &fetch->timeout, MSEC_NEVER);
    send_reply(exchange, &fetch->asker, &(Reply){WIRE(reply), .outcome = outcome, .data = data});
    free(fetch);
}

static void expire_fetch(struct exchange *exchange, void *owner)
{
    finish(exchange, ((struct pending_get *)owner)->id, OUTCOME__OUTCOME_TIMED_OUT, (ProtobufCBinaryData){0});
}

void dmodex_get(struct exchange *exchange, const struct asker *asker, const Get *get, uint64_t timeout_ms)
{
    struct exchange_world *world = get->proc ? map_get_name(&exchange->named, get->proc->world) : NULL;

    if (!world || (get->proc->rank != RANK_ALL && get->proc->rank >= world->spec->size)) {
        send_outcome(exchange, asker, OUTCOME__OUTCOME_NOT_FOUND);
        return;
    }
    world_describe(exchange, world, asker->job, IDSET_OF(asker->node));
    if (get->proc->rank == RANK_ALL) {
        send_outcome(exchange, asker, OUTCOME__OUTCOME_OK);
        return;
    }

    uint32_t node = world->node_of[get->proc->rank];
    if (!idset_has(&world->known, node) || !idset_has(&exchange->running, world->spec->job)) {
        send_outcome(exchange, asker, OUTCOME__OUTCOME_NOT_FOUND);
        return;
    }
    struct pending_get *fetch = xmalloc(sizeof *fetch);
    *fetch = (struct pending_get){.asker = *asker,
                                  .node = node,
                                  .job = world->spec->job,
                                  .world = world->spec->id,
                                  .rank = get->proc->rank,
                                  .id = ++exchange->last_fetch,
                                  .timeout = {.expire = expire_fetch, .owner = fetch}};
    map_put(&exchange->fetches, fetch->id, fetch);
    timeouts_set(&exchange->timeouts, &fetch->timeout, asker->deadline);
    send_to_node(exchange, node,
                 &(Fetch){WIRE(fetch), .id = fetch->id, .job = fetch->job, .world = fetch->world,
                          .rank = fetch->rank, .key = get->key, .timeout_ms = timeout_ms}
                      .base);
}

void exchange_server_lost(struct exchange *exchange, uint32_t node, uint32_t job)
{
    MAP_EACH (entry, &exchange->fetches) {
        const struct pending_get *fetch = entry->value;

        if (fetch->node == node && fetch->job == job)
            finish(exchange, entry->id, OUTCOME__OUTCOME_MEMBER_GONE, (ProtobufCBinaryData){0});
    }
}

void dmodex_fetched(struct exchange *exchange, const Fetched *fetched)
{
    finish(exchange, fetched->id, fetched->outcome, fetched->data);
}

void dmodex_fail(struct exchange *exchange, uint32_t node, uint32_t job, uint32_t world)
{
    MAP_EACH (entry, &exchange->fetches) {
        const struct pending_get *fetch = entry->value;

        if (fetch->node == node || fetch->job == job || fetch->world == world)
            finish(exchange, entry->id, OUTCOME__OUTCOME_NOT_FOUND, (ProtobufCBinaryData){0});
    }
}

char *dmodex_describe(const struct exchange *exchange, uint32_t job)
{
    MAP_EACH (entry, &exchange->fetches) {
        const struct pending_get *fetch = entry->value;
        const struct exchange_world *world = map_get(&exchange->worlds, fetch->world);

        if (world->spec->job == job)
            return xasprintf("get: %s waits for the values of rank %u on %s",
                             host_name(exchange, fetch->asker.node), fetch->rank,
                             host_name(exchange, fetch->node));
    }
    return NULL;
}
