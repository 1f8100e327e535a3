#include "node/host_claim.h"

#include <stdlib.h>

#include "lib/base/map.h"
#include "lib/control/claims.h"
#include "node/rebind.h"

enum {
    LOOK_INTERVAL_MS = 200, /* for other launches, while a rank has borrowed processors */
    /* A move is repeated for so long, since ranks and threads that are just starting may miss it. */
    REPEAT_MS = 2000,
};

struct claimed_rank {
    struct binding binding;
    hwloc_bitmap_t kept;    /* NULL if it is not bound */
    hwloc_bitmap_t current; /* NULL unless it has borrowed any */
    hwloc_bitmap_t earlier; /* before its last move */
    msec_t repeat_until;
};

struct host_claim {
    hwloc_topology_t topology;
    struct claims *claims;
    struct timer *timer;
    struct map ranks;
    bool changed;
    struct host_neighbours neighbours; /* while it is locked */
    hwloc_bitmap_t theirs;             /* their processors, as last seen */
};

static void add_neighbour(struct host_claim *claim, const Claim *other)
{
    struct binding binding = {.cpus = hwloc_bitmap_alloc(), .exclusive = true};

    hwloc_bitmap_sscanf(binding.cpus, other->cpus);
    hwloc_bitmap_or(claim->theirs, claim->theirs, binding.cpus);
    claim->neighbours.ranks += other->ranks;
    VEC_PUSH(&claim->neighbours.bindings, binding);
    for (size_t i = 0; i < other->n_gpus; i++) {
        binding = (struct binding){0};
        strv_add(&binding.env, other->gpus[i]);
        VEC_PUSH(&claim->neighbours.bindings, binding);
    }
}

const struct host_neighbours *host_claim_lock(struct host_claim *claim)
{
    const Claims *others = claims_lock(claim->claims);

    hwloc_bitmap_zero(claim->theirs);
    for (size_t i = 0; i < others->n_claims; i++)
        if (others->claims[i]->ranks)
            add_neighbour(claim, others->claims[i]);
    return &claim->neighbours;
}

void host_claim_unlock(struct host_claim *claim)
{
    Claim own = {WIRE(claim), .ranks = claim->ranks.count};
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    bool borrows = false;

    MAP_EACH (entry, &claim->ranks) {
        const struct claimed_rank *rank = entry->value;

        if (rank->kept)
            hwloc_bitmap_or(cpus, cpus, rank->kept);
        if (rank->binding.env.count)
            WIRE_APPEND(&own, gpus, rank->binding.env.items[0]);
        borrows |= rank->current != NULL;
    }
    hwloc_bitmap_asprintf(&own.cpus, cpus);
    claims_unlock(claim->claims, claim->changed ? &own : NULL);
    claim->changed = false;
    timer_set(claim->timer, borrows ? clock_now() + LOOK_INTERVAL_MS : MSEC_NEVER);
    VEC_EACH (binding, &claim->neighbours.bindings)
        binding_clear(binding);
    VEC_CLEAR(&claim->neighbours.bindings);
    claim->neighbours.ranks = 0;
    hwloc_bitmap_free(cpus);
    free(own.cpus);
    free(own.gpus);
}

static void move_ranks(struct host_claim *claim)
{
    VEC(struct rebinding) changes = {0};
    hwloc_bitmap_t due = hwloc_bitmap_alloc();
    msec_t now = clock_now();

    MAP_EACH (entry, &claim->ranks) {
        struct claimed_rank *rank = entry->value;

        if (!rank->current)
            continue;
        hwloc_bitmap_andnot(due, rank->binding.cpus, claim->theirs);
        hwloc_bitmap_or(due, due, rank->kept);
        if (!hwloc_bitmap_isequal(due, rank->current)) {
            hwloc_bitmap_copy(rank->earlier, rank->current);
            hwloc_bitmap_copy(rank->current, due);
            rank->repeat_until = now + REPEAT_MS;
        }
        if (now < rank->repeat_until)
            VEC_PUSH(&changes, (struct rebinding){rank->binding.cpus, rank->earlier, rank->current});
    }
    rebind_ranks(claim->topology, changes.items, changes.count);
    VEC_CLEAR(&changes);
    hwloc_bitmap_free(due);
}

static void refresh(void *ctx)
{
    host_claim_lock(ctx);
    host_claim_unlock(ctx);
    move_ranks(ctx);
}

struct host_claim *host_claim_new(struct event_base *loop, hwloc_topology_t topology, const char *host,
                                  const char *allocation)
{
    struct host_claim *claim = xmalloc(sizeof *claim);
    char *name = xasprintf("on-%s", host);

    *claim = (struct host_claim){.topology = topology,
                                 .claims = claims_new(name, allocation),
                                 .timer = timer_new(loop, refresh, claim),
                                 .theirs = hwloc_bitmap_alloc()};
    free(name);
    return claim;
}

static void rank_free(void *arg)
{
    struct claimed_rank *rank = arg;

    hwloc_bitmap_free(rank->kept);
    hwloc_bitmap_free(rank->current);
    hwloc_bitmap_free(rank->earlier);
    free(rank);
}

void host_claim_free(struct host_claim *claim)
{
    if (!claim)
        return;
    map_clear(&claim->ranks, rank_free);
    hwloc_bitmap_free(claim->theirs);
    timer_free(claim->timer);
    claims_free(claim->claims);
    free(claim);
}

void host_claim_add(struct host_claim *claim, uint64_t key, const struct binding *binding,
                    hwloc_bitmap_t kept)
{
    struct claimed_rank rank = {.binding = *binding, .kept = kept};

    if (kept && !hwloc_bitmap_isequal(kept, binding->cpus)) {
        rank.current = hwloc_bitmap_dup(binding->cpus);
        rank.earlier = hwloc_bitmap_alloc();
    }
    map_put(&claim->ranks, key, xmemdup(&rank, sizeof rank));
    claim->changed = true;
}

void host_claim_remove(struct host_claim *claim, uint64_t key)
{
    struct claimed_rank *rank = map_remove(&claim->ranks, key);

    if (!rank)
        return;
    rank_free(rank);
    claim->changed = true;
    timer_set(claim->timer, 0);
}
