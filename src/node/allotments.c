#include "node/allotments.h"

#include <stdlib.h>

#include "lib/placement/bind.h"
#include "lib/wire/layout.h"

struct allotted {
    uint32_t job, slot;
    struct binding binding;
};

static uint64_t key_of(uint32_t world, uint32_t rank)
{
    return (uint64_t)world << 32 | rank;
}

static uint32_t take_lowest_slot(struct allotments *allotments)
{
    const struct idrange *taken = allotments->taken_slots.ranges.items;
    uint32_t slot = idset_has(&allotments->taken_slots, 0) ? taken[0].last + 1 : 0;

    idset_add(&allotments->taken_slots, slot);
    return slot;
}

/* Fills `request->count` bindings, or else says in `allotment` why not. */
static void bind_world(const struct allotments *allotments, const struct host_facts *facts,
                       struct bind_request *request, struct binding *bindings, Allotment *allotment)
{
    struct strv env = {0};
    struct error err;
    bool oversubscribed;

    env_inherit(&facts->identity, request->spec, &env);
    request->env = &env;
    if (request->shared)
        MAP_EACH (entry, &allotments->ranks)
            VEC_PUSH(&request->others, &((struct allotted *)entry->value)->binding);
    if (!bind_ranks(facts->topology, request, bindings, &oversubscribed, &err))
        allotment->refusal =
            wire_copy(&(Refusal){WIRE(refusal), .status = STATUS_USAGE, .text = err.text, .hint = err.hint});
    allotment->oversubscribed = oversubscribed;
    VEC_CLEAR(&request->others);
    request->env = NULL;
    strv_clear(&env);
}

Allotment *allotments_give(struct allotments *allotments, const struct host_facts *facts, const Start *start)
{
    Allotment *allotment = wire_new(&allotment__descriptor);
    struct idset here = {0};

    layout_ranks_on(start->world, facts->identity.node, &here);
    size_t count = idset_count(&here), i = 0;
    uint32_t *ranks = xcalloc(3 * count, sizeof *ranks), *apps = ranks + count, *slots = apps + count;
    struct binding *bindings = xcalloc(count, sizeof *bindings);
    struct bind_request request = {.spec = start->spec,
                                   .count = count,
                                   .ranks = ranks,
                                   .apps = apps,
                                   .slots = slots,
                                   .host_slots = allotments->host_slots,
                                   .shared = start->shared,
                                   .spawned = start->world->parent != NULL};

    IDSET_EACH (rank, &here) {
        ranks[i] = rank;
        apps[i] = layout_app_of(start->world, rank);
        slots[i++] = take_lowest_slot(allotments);
    }
    if (!start->spec->singleton_port || request.spawned) /* a singleton runs already */
        bind_world(allotments, facts, &request, bindings, allotment);
    for (i = 0; i < count; i++) {
        struct allotted allotted = {start->world->job, slots[i], bindings[i]};
        Allotment__Rank *packed = wire_new(&allotment__rank__descriptor);

        packed->slot = slots[i];
        binding_pack(&bindings[i], packed);
        WIRE_APPEND(allotment, ranks, packed);
        map_put(&allotments->ranks, key_of(start->world->id, ranks[i]), xmemdup(&allotted, sizeof allotted));
    }
    idset_clear(&here);
    free(bindings);
    free(ranks);
    return allotment;
}

static void take_back(struct allotments *allotments, uint64_t key)
{
    struct allotted *allotted = map_remove(&allotments->ranks, key);

    if (!allotted)
        return;
    idset_remove(&allotments->taken_slots, allotted->slot);
    binding_clear(&allotted->binding);
    free(allotted);
}

void allotments_rank_ended(struct allotments *allotments, uint32_t world, uint32_t rank)
{
    take_back(allotments, key_of(world, rank));
}

void allotments_job_ended(struct allotments *allotments, uint32_t job)
{
    MAP_EACH (entry, &allotments->ranks)
        if (((const struct allotted *)entry->value)->job == job)
            take_back(allotments, entry->id);
}

void allotments_clear(struct allotments *allotments)
{
    MAP_EACH (entry, &allotments->ranks)
        take_back(allotments, entry->id);
    map_clear(&allotments->ranks, NULL);
    idset_clear(&allotments->taken_slots);
}
