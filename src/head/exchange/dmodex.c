/* Values on demand: the head keeps none, and passes each Get on to the node of the rank.
 *
 * Every host of an Open MPI job asks for rank 0's. So a Request that equals one in progress, down to its id,
 * joins that one, and one Reply goes to all their nodes. */
#include "head/exchange/state.h"
#include "lib/wire/procs.h"

enum {
    JOIN_MS =
        100 /* a rank's node waits a while for the key, and a later Request deserves a wait of its own */
};

struct pending_get {
    struct asker asker;
    char *question;      /* if others may join; else NULL */
    struct idset others; /* their nodes */
    uint32_t node, job, world, rank;
    uint64_t id;
    struct timeout timeout;
};

static void pending_get_free(void *arg)
{
    struct pending_get *fetch = arg;

    idset_clear(&fetch->others);
    free(fetch->question);
    free(fetch);
}

void dmodex_drop_all(struct exchange *exchange)
{
    map_clear(&exchange->fetches, pending_get_free);
    map_clear(&exchange->shared_fetches, NULL);
}

static void finish(struct exchange *exchange, uint64_t id, Outcome outcome, ProtobufCBinaryData data)
{
    struct pending_get *fetch = map_remove(&exchange->fetches, id);

    if (!fetch)
        return;
    timeouts_set(&exchange->timeouts, &fetch->timeout, MSEC_NEVER);
    if (fetch->question && map_get_name(&exchange->shared_fetches, fetch->question) == fetch)
        map_remove_name(&exchange->shared_fetches, fetch->question);

    Reply reply = {WIRE(reply), .outcome = outcome, .data = data};
    send_reply(exchange, &fetch->asker, &reply);
    send_to_nodes(exchange, &fetch->others, &reply.base);
    pending_get_free(fetch);
}

static void expire_fetch(struct exchange *exchange, void *owner)
{
    finish(exchange, ((struct pending_get *)owner)->id, OUTCOME__OUTCOME_TIMED_OUT, (ProtobufCBinaryData){0});
}

/* What equal Requests have in common. NULL for one that has a deadline of its own, comes from another
 * launch, or names no key by which to tell that the values are recent enough. */
static char *question_of(const struct asker *asker, const Get *get)
{
    if (!get->key || !*get->key || asker->deadline != MSEC_NEVER || !is_plain_asker(asker))
        return NULL;
    return xasprintf("%llu %u %s %s", (unsigned long long)asker->id, get->proc->rank, get->proc->world,
                     get->key);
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
    char *question = question_of(asker, get);
    struct pending_get *fetch = question ? map_get_name(&exchange->shared_fetches, question) : NULL;
    if (fetch && asker->asked < fetch->asker.asked + JOIN_MS) {
        idset_add(&fetch->others, asker->node);
        free(question);
        return;
    }
    fetch = xmalloc(sizeof *fetch);
    if (question)
        map_put_name(&exchange->shared_fetches, question, fetch);
    *fetch = (struct pending_get){.asker = *asker,
                                  .question = question,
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
