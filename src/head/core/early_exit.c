#include "head/core/early_exit.h"

#include "head/core/cause.h"
#include "head/core/job.h"
#include "head/core/mixed_protocols.h"
#include "head/core/timeline.h"
#include "head/core/world.h"

enum {
    EARLY_EXIT_TIMEOUT_MS = 1000, /* a peer that initializes and finalizes this quickly did not wait */
    RERUN_TIMEOUT_MS = 5000, /* the same for a peer that has initialized once more than the rank that left */
    DOUBT_TIMEOUT_MS = 5000,
};

static struct cause early_exit_cause(const struct world *world, uint32_t rank)
{
    return cause_of_rank(world, rank, CAUSE__KIND__NO_INIT, 1,
                         xasprintf("exited without calling MPI_Init%s, while other ranks wait for it",
                                   world->ranks[rank].inits ? " again" : ""));
}

static bool outruns_uninitialized_rank(const struct world *world, uint32_t rank)
{
    return world->uninitialized_rank != ID_NONE && world->ranks[rank].active &&
           world->ranks[rank].inits > world->ranks[world->uninitialized_rank].inits;
}

static void watch_uninitialized_rank(struct world *world)
{
    if (world->uninitialized_rank == ID_NONE || world->uninitialized_rank_deadline != MSEC_NEVER)
        return;
    uint32_t inits = world->ranks[world->uninitialized_rank].inits;
    if (world->most_inits > inits || (world->parent_waits && inits == 0))
        world->uninitialized_rank_deadline =
            world->job->head->now + (inits ? RERUN_TIMEOUT_MS : EARLY_EXIT_TIMEOUT_MS);
}

void early_exit_initialized(struct world *world, uint32_t rank)
{
    if (world->ranks[rank].inits > world->most_inits)
        world->most_inits = world->ranks[rank].inits;
    mixed_protocols_initialized(world, rank);
    watch_uninitialized_rank(world);
}

void early_exit_note(struct world *world, uint32_t rank)
{
    if (world->uninitialized_rank == ID_NONE ||
        world->ranks[rank].inits < world->ranks[world->uninitialized_rank].inits)
        world->uninitialized_rank = rank;
    watch_uninitialized_rank(world);
}

void early_exit_doubt(struct world *world, uint32_t rank)
{
    idset_add(&world->doubtful, rank);
    world->doubt_deadline = msec_min(world->doubt_deadline, world->job->head->now + DOUBT_TIMEOUT_MS);
}

void early_exit_blame(struct world *world, uint32_t rank)
{
    struct job *job = world->job;

    if (!world->ranks[rank].active)
        return;
    if (!idset_is_empty(&world->doubtful)) {
        cause_blame(job, cause_unfinalized(world, idset_next(&world->doubtful, 0)));
    } else if (job->attempt.unfinalized_exit.status) {
        cause_blame(job, job->attempt.unfinalized_exit);
        job->attempt.unfinalized_exit = (struct cause){0};
    } else if (outruns_uninitialized_rank(world, rank)) {
        cause_blame(job, early_exit_cause(world, world->uninitialized_rank));
    }
}

void early_exit_missed(struct world *world, uint32_t number)
{
    struct job *job = world->job;
    const struct rank *rank = &world->ranks[number];

    if (job->spec->recoverable || world->doomed || job->attempt.stop != STOP_NONE ||
        rank->state != RANK_STATUS__STATE__EXITED)
        return;
    if (rank->inits == 0)
        cause_fail(job, early_exit_cause(world, number));
    else if (rank->active && !job->attempt.unfinalized_exit.status)
        job->attempt.unfinalized_exit =
            cause_of_rank(world, number, CAUSE__KIND__NO_FINALIZE, 1,
                          xstrdup("exited without calling MPI_Finalize, while other ranks wait for it"));
}

static bool anyone_waits_for_uninitialized_rank(const struct world *world)
{
    for (uint32_t rank = 0; rank < world->wire->size; rank++)
        if (rank_is_live(&world->ranks[rank]) && outruns_uninitialized_rank(world, rank))
            return true;
    return world->parent_waits && world->ranks[world->uninitialized_rank].inits == 0 &&
           world->job->attempt.running > world->running;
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
void early_exit_advance(struct world *world)
{
    struct job *job = world->job;

    if (!idset_is_empty(&world->doubtful)) {
        if (world->running == 0 || job->attempt.stop != STOP_NONE)
            settle_doubts(world, false);
        else if (head_due(job->head, world->doubt_deadline))
            settle_doubts(world, true);
        if (idset_is_empty(&world->doubtful))
            world->doubt_deadline = MSEC_NEVER;
    }
    if (world->uninitialized_rank_deadline != MSEC_NEVER &&
        (world->running == 0 || head_due(job->head, world->uninitialized_rank_deadline))) {
        world->uninitialized_rank_deadline = MSEC_NEVER;
        if (job->attempt.stop == STOP_NONE && anyone_waits_for_uninitialized_rank(world))
            cause_fail(job, early_exit_cause(world, world->uninitialized_rank));
    }
}

/* It is no failure: some run a program that is linked with MPI once in each rank, and mean to. */
void early_exit_alone(struct world *world, uint32_t rank, const char *program)
{
    if (world->told_alone)
        return;
    char *where = world_locate_ranks(world, IDSET_OF(rank));

    world->told_alone = true;
    timeline_say(
        world->job, "advice",
        "a wrapper has cleared the environment of '%s' in %s, so it runs as an MPI job of one rank, "
        "not of %u\n"
        "have the wrapper keep PMI*, OMPI_* and MPI*, as sudo -E does, or a container without --cleanenv",
        program, where, world->wire->size);
    free(where);
}

bool early_exit_lacked_socket(const struct world *world, const Exit *exit)
{
    static const char complaint[] = "system msg for write_line failure";

    return world->ranks[exit->rank].inits == 0 && exit->last_errors.len > 0 &&
           memmem(exit->last_errors.data, exit->last_errors.len, complaint, strlen(complaint));
}
