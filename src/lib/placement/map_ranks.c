#include "lib/placement/map_ranks.h"

#include "lib/base/idset.h"

/* A pass visits the targets round-robin. Each takes `step` ranks at its turn, until it has `most`. */
struct turn {
    uint32_t step, most;
};

typedef struct turn rule_fn(const struct map_target *target);

static struct turn fill_slots(const struct map_target *target)
{
    return (struct turn){ID_NONE, target->counted || target->slots == 0 ? target->slots : 1};
}

static struct turn share_uncounted(const struct map_target *target)
{
    return (struct turn){1, target->counted ? 0 : target->slots};
}

static struct turn overflow_uncounted(const struct map_target *target)
{
    return (struct turn){1, target->counted ? 0 : ID_NONE};
}

static struct turn one_each(const struct map_target *target)
{
    return (struct turn){1, target->slots};
}

static struct turn one_each_part(const struct map_target *target)
{
    return (struct turn){target->parts, target->slots};
}

static struct turn whole_block(const struct map_target *target)
{
    return (struct turn){ID_NONE, target->slots};
}

static struct turn wrap_around(const struct map_target *target)
{
    return (struct turn){target->counted ? target->slots : 1, ID_NONE};
}

static struct turn overflow_evenly(const struct map_target *target)
{
    return (struct turn){1, ID_NONE};
}

/* Targets that are full drop out, so the work is linear in targets and ranks. Returns the ranks mapped in
 * all. */
static uint32_t round_robin(struct rank_mapping *mapping, rule_fn *rule, uint32_t mapped, uint32_t count,
                            uint32_t *host_of)
{
    if (mapped == count)
        return mapped;
    size_t open_count = mapping->targets.count;
    struct map_target **open = xcalloc(open_count, sizeof(struct map_target *));

    for (size_t i = 0; i < open_count; i++)
        open[i] = &mapping->targets.items[i];
    while (open_count > 0 && mapped < count) {
        size_t kept = 0;

        for (size_t i = 0; i < open_count && mapped < count; i++) {
            struct map_target *target = open[i];
            struct turn turn = rule(target);
            uint32_t took = 0;

            for (; took < turn.step && target->given < turn.most && mapping->room[target->host] &&
                   mapped < count;
                 took++) {
                host_of[mapped++] = target->host;
                target->given++;
                mapping->room[target->host]--;
            }
            if (took > 0)
                open[kept++] = target;
        }
        open_count = kept;
    }
    free(open);
    return mapped;
}

/* Numbers the ranks anew, while each target keeps as many as it got. */
static void renumber(struct rank_mapping *mapping, Placement__Order order, uint32_t count, uint32_t *host_of)
{
    static rule_fn *const rules[] = {
        [PLACEMENT__ORDER__IN_BLOCKS] = whole_block,
        [PLACEMENT__ORDER__BY_HOST] = one_each,
        [PLACEMENT__ORDER__BY_PART] = one_each_part,
    };

    if (order == PLACEMENT__ORDER__AS_DEALT || (size_t)order >= COUNT_OF(rules))
        return;
    VEC_EACH (target, &mapping->targets) {
        mapping->room[target->host] += target->given;
        target->slots = target->given;
        target->given = 0;
    }
    round_robin(mapping, rules[order], 0, count, host_of);
}

/* Whether the counts cover the ranks. Then a host without room passes none of its own to another. */
static bool within_counts(struct rank_mapping *mapping, uint32_t count)
{
    VEC_EACH (target, &mapping->targets) {
        if (mapping->placement->n_rank_cpus && target->slots > count)
            target->slots = count; /* the rest of a rank file is not for these ranks */
        if (target->counted)
            count -= target->slots < count ? target->slots : count;
    }
    return count == 0;
}

uint32_t map_ranks(struct rank_mapping *mapping, uint32_t count, uint32_t *host_of)
{
    const Placement *placement = mapping->placement;
    Placement__Order order = PLACEMENT__ORDER__IN_BLOCKS;
    bool first_world = mapping->mode == PLACE_ALONE, covered = within_counts(mapping, count);
    uint32_t mapped = 0;

    if (placement->deal == PLACEMENT__DEAL__LIST) {
        order = PLACEMENT__ORDER__AS_DEALT;
        mapped = round_robin(mapping, covered ? fill_slots : wrap_around, mapped, count, host_of);
    } else if (placement->deal == PLACEMENT__DEAL__ROUND) {
        order = PLACEMENT__ORDER__AS_DEALT;
        mapped = round_robin(mapping, one_each, mapped, count, host_of);
    } else if (placement->deal == PLACEMENT__DEAL__SPAN) {
        mapped = round_robin(mapping, one_each_part, mapped, count, host_of);
    } else {
        mapped = round_robin(mapping, fill_slots, mapped, count, host_of);
        mapped = round_robin(mapping, share_uncounted, mapped, count, host_of);
        mapped = round_robin(mapping, overflow_uncounted, mapped, count, host_of);
        if (mapped < count && !covered && first_world && !placement->oversubscribe &&
            placement->cpus_per_rank <= 1) {
            order = PLACEMENT__ORDER__AS_DEALT;
            mapped = round_robin(mapping, wrap_around, mapped, count, host_of);
        }
    }
    if (!covered)
        mapped = round_robin(mapping, overflow_evenly, mapped, count, host_of);
    renumber(mapping, placement->order ? placement->order : order, mapped, host_of);
    return mapped;
}
