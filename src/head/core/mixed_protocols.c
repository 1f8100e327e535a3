#include "head/core/mixed_protocols.h"

#include "head/core/cause.h"
#include "head/core/job.h"
#include "head/core/world.h"

enum {
    PMIX_BIT = 1, /* in a rank's `active` */
    PMI_BIT = 2,
    MIXED_TIMEOUT_MS = 2000, /* for a rank that is about to use both, or to finalize without waiting */
};

void mixed_protocols_initialized(struct world *world, uint32_t rank)
{
    world->protocols |= world->ranks[rank].active;
    if (world->protocols == (PMIX_BIT | PMI_BIT))
        world->mixed_deadline = world->job->head->now + MIXED_TIMEOUT_MS;
}

/* Ranks may run programs of both kinds in turn, so only those count that have come equally far. */
static void find_users(const struct world *world, uint8_t protocol, struct idset *ranks)
{
    for (uint32_t number = 0; number < world->wire->size; number++) {
        const struct rank *rank = &world->ranks[number];

        if (rank_is_live(rank) && rank->active == protocol && rank->inits == world->most_inits)
            idset_add(ranks, number);
    }
}

static void refuse(struct world *world, const struct idset *pmix, const struct idset *pmi)
{
    char *first = world_locate_ranks(world, pmix), *second = world_locate_ranks(world, pmi);
    struct cause cause = cause_plain(
        world->job, CAUSE__KIND__NOT_STARTED, STATUS_USAGE,
        xasprintf("Open MPI (PMIx) in %s and MPICH (PMI) in %s cannot form one job", first, second));

    cause.hint = "build all programs with the same MPI, and see that every host loads the same one";
    world->job->final = true;
    cause_fail(world->job, cause);
    free(first);
    free(second);
}

void mixed_protocols_advance(struct world *world)
{
    struct idset pmix = {0}, pmi = {0};

    if (!world->mixed_deadline || !head_due(world->job->head, world->mixed_deadline))
        return;
    world->mixed_deadline = 0;
    find_users(world, PMIX_BIT, &pmix);
    find_users(world, PMI_BIT, &pmi);
    if (!idset_is_empty(&pmix) && !idset_is_empty(&pmi) && !world->doomed &&
        world->job->attempt.stop == STOP_NONE)
        refuse(world, &pmix, &pmi);
    idset_clear(&pmix);
    idset_clear(&pmi);
}
