#include "lib/placement/map_ranks.h"

#include "lib/base/idset.h"

/* A pass goes round the seats. Each takes `step` ranks at its turn, until it has `most`. */
struct turn {
    uint32_t step, most;
};

typedef struct turn rule_fn(const struct seat *seat);

static struct turn fill_slots(const struct seat *seat)
{
    return (struct turn){ID_NONE, seat->counted || seat->slots == 0 ? seat->slots : 1};
}

static struct turn share_uncounted(const struct seat *seat)
{
    return (struct turn){1, seat->counted ? 0 : seat->slots};
}

static struct turn overflow_uncounted(const struct seat *seat)
{
    return (struct turn){1, seat->counted ? 0 : ID_NONE};
}

static struct turn one_each(const struct seat *seat)
{
    return (struct turn){1, seat->slots};
}

static struct turn one_each_part(const struct seat *seat)
{
    return (struct turn){seat->parts, seat->slots};
}

static struct turn whole_block(const struct seat *seat)
{
    return (struct turn){ID_NONE, seat->slots};
}

static struct turn wrap_around(const struct seat *seat)
{
    return (struct turn){seat->counted ? seat->slots : 1, ID_NONE};
}

static struct turn overflow_evenly(const struct seat *seat)
{
    return (struct turn){1, ID_NONE};
}

/* Seats that are full drop out, so the work is linear in seats and ranks. Returns the ranks dealt in all. */
static uint32_t go_round(struct rank_mapping *deal, rule_fn *rule, uint32_t dealt, uint32_t count,
                         uint32_t *host_of)
{
    if (dealt == count)
        return dealt;
    size_t open_count = deal->seats.count;
    struct seat **open = xcalloc(open_count, sizeof(struct seat *));

    for (size_t i = 0; i < open_count; i++)
        open[i] = &deal->seats.items[i];
    while (open_count > 0 && dealt < count) {
        size_t kept = 0;

        for (size_t i = 0; i < open_count && dealt < count; i++) {
            struct seat *seat = open[i];
            struct turn turn = rule(seat);
            uint32_t took = 0;

            for (; took < turn.step && seat->given < turn.most && deal->room[seat->host] && dealt < count;
                 took++) {
                host_of[dealt++] = seat->host;
                seat->given++;
                deal->room[seat->host]--;
            }
            if (took > 0)
                open[kept++] = seat;
        }
        open_count = kept;
    }
    free(open);
    return dealt;
}

/* Numbers the ranks anew, while each seat keeps as many as it got. */
static void renumber(struct rank_mapping *deal, Placement__Order order, uint32_t count, uint32_t *host_of)
{
    static rule_fn *const rules[] = {
        [PLACEMENT__ORDER__IN_BLOCKS] = whole_block,
        [PLACEMENT__ORDER__BY_HOST] = one_each,
        [PLACEMENT__ORDER__BY_PART] = one_each_part,
    };

    if (order == PLACEMENT__ORDER__AS_DEALT || (size_t)order >= COUNT_OF(rules))
        return;
    VEC_EACH (seat, &deal->seats) {
        deal->room[seat->host] += seat->given;
        seat->slots = seat->given;
        seat->given = 0;
    }
    go_round(deal, rules[order], 0, count, host_of);
}

/* Whether the counts cover the ranks. Then a host without room passes none of its own to another. */
static bool within_counts(struct rank_mapping *deal, uint32_t count)
{
    VEC_EACH (seat, &deal->seats) {
        if (deal->placement->n_rank_cpus && seat->slots > count)
            seat->slots = count; /* the rest of a rank file is not for these ranks */
        if (seat->counted)
            count -= seat->slots < count ? seat->slots : count;
    }
    return count == 0;
}

uint32_t map_ranks(struct rank_mapping *deal, uint32_t count, uint32_t *host_of)
{
    const Placement *placement = deal->placement;
    Placement__Order order = PLACEMENT__ORDER__IN_BLOCKS;
    bool first_world = deal->mode == PLACE_ALONE, covered = within_counts(deal, count);
    uint32_t dealt = 0;

    if (placement->deal == PLACEMENT__DEAL__LIST) {
        order = PLACEMENT__ORDER__AS_DEALT;
        dealt = go_round(deal, covered ? fill_slots : wrap_around, dealt, count, host_of);
    } else if (placement->deal == PLACEMENT__DEAL__ROUND) {
        order = PLACEMENT__ORDER__AS_DEALT;
        dealt = go_round(deal, one_each, dealt, count, host_of);
    } else if (placement->deal == PLACEMENT__DEAL__SPAN) {
        dealt = go_round(deal, one_each_part, dealt, count, host_of);
    } else {
        dealt = go_round(deal, fill_slots, dealt, count, host_of);
        dealt = go_round(deal, share_uncounted, dealt, count, host_of);
        dealt = go_round(deal, overflow_uncounted, dealt, count, host_of);
        if (dealt < count && !covered && first_world && !placement->oversubscribe &&
            placement->cpus_per_rank <= 1) {
            order = PLACEMENT__ORDER__AS_DEALT;
            dealt = go_round(deal, wrap_around, dealt, count, host_of);
        }
    }
    if (!covered)
        dealt = go_round(deal, overflow_evenly, dealt, count, host_of);
    renumber(deal, placement->order ? placement->order : order, dealt, host_of);
    return dealt;
}
