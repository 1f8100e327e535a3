#include "head/core/early_exit.h"

#include "head/core/cause.h"
#include "head/core/world.h"

enum {
    ABSENCE_PATIENCE = 1000, /* a peer that initializes and finalizes this quickly did not wait */
    RERUN_PATIENCE = 5000,   /* the same for a peer that has initialized once more than the rank that left */
    DOUBT_PATIENCE = 5000,
};

static struct cause absence_cause(const struct world *world, uint32_t rank)
{
    return cause_of_rank(world, rank, CAUSE__KIND__NO_INIT, 1,
                         xasprintf("exited without calling MPI_Init%s, while other ranks wait for it",
                                   world->ranks[rank].inits ? " again" : ""));
}

static bool outruns_absentee(const struct world *world, uint32_t rank)
{
    return world->absentee != ID_NONE && world->ranks[rank].active &&
           world->ranks[rank].inits > world->ranks[world->absentee].inits;
}

static void watch_absentee(struct world *world)
{
    if (world->absentee == ID_NONE || world->absentee_deadline != MSEC_NEVER)
        return;
    uint32_t inits = world->ranks[world->absentee].inits;
    if (world->most_inits > inits || (world->parent_waits && inits == 0))
        world->absentee_deadline = world->job->head->now + (inits ? RERUN_PATIENCE : ABSENCE_PATIENCE);
}

void absence_initialized(struct world *world, uint32_t rank)
{
    if (world->ranks[rank].inits > world->most_inits)
        world->most_inits = world->ranks[rank].inits;
    watch_absentee(world);
}

void absence_note(struct world *world, uint32_t rank)
{
    if (world->absentee == ID_NONE || world->ranks[rank].inits < world->ranks[world->absentee].inits)
        world->absentee = rank;
    watch_absentee(world);
}

void absence_doubt(struct world *world, uint32_t rank)
{
    idset_add(&world->doubtful, rank);
    world->doubt_deadline = msec_min(world->doubt_deadline, world->job->head->now + DOUBT_PATIENCE);
}

void absence_blame(struct world *world, uint32_t rank)
{
    struct job *job = world->job;

    if (!world->ranks[rank].active)
        return;
    if (!idset_is_empty(&world->doubtful)) {
        cause_blame(job, cause_unfinalized(world, idset_next(&world->doubtful, 0)));
    } else if (job->now.desertion.status) {
        cause_blame(job, job->now.desertion);
        job->now.desertion = (struct cause){0};
    } else if (outruns_absentee(world, rank)) {
        cause_blame(job, absence_cause(world, world->absentee));
    }
}

void absence_missed(struct world *world, uint32_t number)
{
    struct job *job = world->job;
    const struct rank *rank = &world->ranks[number];

    if (job->spec->recoverable || world->doomed || job->now.stop != STOP_NONE ||
        rank->state != RANK_STATUS__STATE__EXITED)
        return;
    if (rank->inits == 0)
        cause_fail(job, absence_cause(world, number));
    else if (rank->active && !job->now.desertion.status)
        job->now.desertion =
            cause_of_rank(world, number, CAUSE__KIND__NO_FINALIZE, 1,
                          xstrdup("exited without calling MPI_Finalize, while other ranks wait for it"));
}

static bool anyone_waits_for_absentee(const struct world *world)
{
    for (uint32_t rank = 0; rank < world->wire->size; rank++)
        if (rank_is_live(&world->ranks[rank]) && outruns_absentee(world, rank))
            return true;
    return world->parent_waits && world->ranks[world->absentee].inits == 0 &&
           world->job->now.running > world->running;
}

static void settle_doubts(struct world *world, bool guilty)
{
    IDSET_EACH (rank, &world->doubtful) {
        idset_remove(&world->doubtful, rank);
        if (guilty && world->job->spec->recoverable)
            cause_lose_rank(world, rank, cause_unfinalized(world, rank));
        else if (guilty)
            cause_fail(world->job, cause_unfinalized(world, rank));
        world_tell_exchange(world, rank, guilty);
    }
}

/* Ranks that may have done no wrong are cleared when the rest of their world ends by itself. */
void absence_advance(struct world *world)
{
    struct job *job = world->job;

    if (!idset_is_empty(&world->doubtful)) {
        if (world->running == 0 || job->now.stop != STOP_NONE)
            settle_doubts(world, false);
        else if (head_due(job->head, world->doubt_deadline))
            settle_doubts(world, true);
        if (idset_is_empty(&world->doubtful))
            world->doubt_deadline = MSEC_NEVER;
    }
    if (world->absentee_deadline != MSEC_NEVER &&
        (world->running == 0 || head_due(job->head, world->absentee_deadline))) {
        world->absentee_deadline = MSEC_NEVER;
        if (job->now.stop == STOP_NONE && anyone_waits_for_absentee(world))
            cause_fail(job, absence_cause(world, world->absentee));
    }
}
