#include "node/allotments.h"

#include <stdlib.h>

#include "lib/os/cpu_quota.h"
#include "lib/placement/bind.h"
#include "lib/placement/core_share.h"
#include "lib/placement/policy.h"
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
    struct idrange taken = idset_next_range(&allotments->taken_slots, 0);
    uint32_t slot = taken.first == 0 ? taken.last + 1 : 0;

    idset_add(&allotments->taken_slots, slot);
    return slot;
}

void allotments_init(struct allotments *allotments, struct event_base *loop, const struct host_facts *facts)
{
    const struct boot *boot = facts->boot;

    *allotments = (struct allotments){0};
    if (boot->pool->in_allocation)
        allotments->claim = host_claim_new(loop, facts->topology, boot->host, boot->pool->allocation);
}

/* Binds the ranks again, as a pool does its jobs: each to a slot's worth of what is free. If that fails, as
 * for lack of GPUs, they stay as they would be alone. */
static void bind_beside(hwloc_topology_t topology, struct bind_request request, uint32_t other_ranks,
                        struct binding *bindings, Allotment *allotment)
{
    size_t units = topology_count(topology, policy_unit(policy_of(request.spec)),
                                  hwloc_topology_get_topology_cpuset(topology));
    uint32_t *slots = xcalloc(request.count, sizeof *slots);
    struct binding *apart = xcalloc(request.count, sizeof *apart);
    struct error ignored;
    bool oversubscribed;

    request.host_slots = request.host_slots < units ? request.host_slots : units;
    for (size_t i = 0; i < request.count; i++) {
        slots[i] = (other_ranks + request.slots[i]) % request.host_slots;
        allotment->oversubscribed |= other_ranks + request.slots[i] >= units;
    }
    request.slots = slots;
    request.shared |= !request.spawned;
    if (bind_ranks(topology, &request, apart, &oversubscribed, &ignored)) {
        for (size_t i = 0; i < request.count; i++) {
            binding_clear(&bindings[i]);
            bindings[i] = apart[i];
        }
    }
    free(apart);
    free(slots);
}

/* Fills `request->count` bindings, or else says in `allotment` why not. */
static void bind_alone(hwloc_topology_t topology, const struct bind_request *request,
                       struct binding *bindings, Allotment *allotment)
{
    struct error err;
    bool oversubscribed;

    if (!bind_ranks(topology, request, bindings, &oversubscribed, &err))
        allotment->refusal =
            wire_copy(&(Refusal){WIRE(refusal), .status = STATUS_USAGE, .text = err.text, .hint = err.hint});
    allotment->oversubscribed = oversubscribed;
}

/* Keeps the bindings apart from those of other launches, and claims them. Changes `request`. */
static void claim_ranks(struct allotments *allotments, hwloc_topology_t topology, const Start *start,
                        struct bind_request *request, struct binding *bindings, Allotment *allotment)
{
    const struct host_neighbours *neighbours = host_claim_lock(allotments->claim);
    hwloc_bitmap_t *kept = xcalloc(request->count, sizeof(hwloc_bitmap_t));

    request->host_slots = allotments->granted_slots ? allotments->granted_slots : allotments->host_slots;
    VEC_EACH (binding, &neighbours->bindings)
        VEC_PUSH(&request->others, binding);
    if (neighbours->ranks || (start->has_neighbours && request->count < request->host_slots))
        bind_beside(topology, *request, neighbours->ranks, bindings, allotment);
    bind_keep(topology, request, bindings, kept);
    for (size_t i = 0; i < request->count; i++)
        host_claim_add(allotments->claim, key_of(start->world->id, request->ranks[i]), &bindings[i], kept[i]);
    host_claim_unlock(allotments->claim);
    free(kept);
}

static void bind_world(struct allotments *allotments, const struct host_facts *facts, const Start *start,
                       struct bind_request request, struct binding *bindings, Allotment *allotment)
{
    struct strv env = {0};

    env_inherit(&facts->identity, request.spec, &env);
    request.env = &env;
    if (request.shared)
        MAP_EACH (entry, &allotments->ranks)
            VEC_PUSH(&request.others, &((struct allotted *)entry->value)->binding);
    bind_alone(facts->topology, &request, bindings, allotment);
    if (allotments->claim && !allotment->refusal)
        claim_ranks(allotments, facts->topology, start, &request, bindings, allotment);
    VEC_CLEAR(&request.others);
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
    uint32_t quota = start->spec->torch_env && hwloc_topology_is_thissystem(facts->topology)
                         ? cpu_quota_find()
                         : UINT32_MAX;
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
        bind_world(allotments, facts, start, request, bindings, allotment);
    for (i = 0; i < count; i++) {
        struct allotted allotted = {start->world->job, slots[i], bindings[i]};
        Allotment__Rank *packed = wire_new(&allotment__rank__descriptor);

        packed->slot = slots[i];
        packed->cores =
            start->spec->torch_env ? core_share(facts->topology, &request, bindings, i, quota) : 0;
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
    if (allotments->claim)
        host_claim_remove(allotments->claim, key);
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
    host_claim_free(allotments->claim);
}
