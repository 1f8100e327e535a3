#include "final_status.h"

#include <signal.h>

static const struct rank *find_rank(const struct job *job, const JobStatus *status, uint32_t ordinal,
                                    uint32_t number)
{
    VEC_EACH (world, &job->worlds)
        if ((*world)->attempt == status->restarts && (*world)->ordinal == ordinal && number < (*world)->size)
            return &(*world)->ranks[number];
    return NULL;
}

static void check_row(const struct job *job, const JobStatus *status, const RankStatus *row)
{
    const struct rank *rank = find_rank(job, status, row->world, row->rank);
    bool is_true;

    if (!rank) /* it was given up while its files were being sent */
        is_true = row->state == RANK_STATUS__STATE__NOT_STARTED || row->state == RANK_STATUS__STATE__UNKNOWN;
    else if (row->state == RANK_STATUS__STATE__UNKNOWN)
        is_true = rank_is_out_of_reach(rank);
    else if (row->state == RANK_STATUS__STATE__NOT_STARTED)
        is_true = rank->refused;
    else if (row->state == RANK_STATUS__STATE__STOPPED)
        is_true = rank->stopped;
    else
        is_true = !rank->stopped && row->code == rank->code && row->signal == rank->signal &&
                  row->state == (rank->signal ? RANK_STATUS__STATE__KILLED : RANK_STATUS__STATE__EXITED);
    EXPECT(&job->sim->fate, is_true, "job %u: the report on rank %u of its world %u is untrue", job->id,
           row->rank, row->world);
}

/* MPICH 5 finalizes only at exit, so it gets the benefit of the doubt. */
static bool is_faultless(const struct rank *rank)
{
    const struct world *world = rank->world;
    bool finalized =
        !rank->active || world->job->spec->allow_no_finalize || world->program->library == LIBRARY_MPICH5;

    return !rank->code && !rank->signal && !rank->abort_code && !rank->refused &&
           (finalized || rank->stopped);
}

static bool is_loss(const struct rank *rank)
{
    return !rank->abort_code && !rank->refused && (rank->signal || rank->active);
}

static void check_success(const struct job *job, const JobStatus *status)
{
    bool anyone_done = job->sim->scale && !status->n_ranks; /* a huge job reports only failed ranks */

    for (size_t i = 0; i < status->n_ranks; i++) {
        const RankStatus *row = status->ranks[i];
        const struct rank *rank = find_rank(job, status, row->world, row->rank);
        bool known = rank && row->state != RANK_STATUS__STATE__UNKNOWN, done = known && is_faultless(rank);

        anyone_done |= done;
        EXPECT(&job->sim->fate,
               done || (rank && !rank->world->acknowledged) ||
                   (job->spec->recoverable && (!known || is_loss(rank))),
               "job %u succeeds, but rank %u of its world %u did not", job->id, row->rank, row->world);
    }
    EXPECT(&job->sim->fate, anyone_done, "job %u succeeds, but none of its ranks did", job->id);
}

static bool is_abort_status(const struct rank *rank, uint32_t status)
{
    return rank->abort_code && status == (rank->abort_code & 0xff ? (uint32_t)rank->abort_code & 0xff : 1);
}

/* In a recoverable job the first loss is the cause, and an abort that follows gives the status. */
static bool follows_abort(const struct job *job, uint32_t status)
{
    VEC_EACH (world, &job->worlds)
        for (uint32_t number = 0; job->spec->recoverable && number < (*world)->size; number++)
            if (is_abort_status(&(*world)->ranks[number], status))
                return true;
    return false;
}

static bool is_guilty(const struct rank *rank, Cause__Kind kind, uint32_t status)
{
    const struct job *job = rank->world->job;
    bool by_abort = follows_abort(job, status), left = !rank->code && !rank->signal && !rank->stopped;

    switch (kind) {
    case CAUSE__KIND__EXIT:
        return rank->code && !rank->stopped && (!rank->followed || job->spec->allow_no_finalize) &&
               (status == rank->code || by_abort);
    case CAUSE__KIND__SIGNAL:
        return rank->signal && !rank->stopped && (status == STATUS_SIGNAL + rank->signal || by_abort);
    case CAUSE__KIND__ABORT:
        return is_abort_status(rank, status);
    case CAUSE__KIND__NO_INIT:
        return left && (!rank->active || job->spec->allow_no_finalize) && status == 1;
    case CAUSE__KIND__NO_FINALIZE:
        return left && rank->active && (status == 1 || by_abort);
    default:
        return kind == CAUSE__KIND__NOT_STARTED && rank->refused && !rank->world->parent &&
               status == STATUS_NOT_FOUND;
    }
}

static bool is_a_host_gone(const struct sim *sim)
{
    VEC_EACH (host, &sim->hosts)
        if ((*host)->given_up || (*host)->harmed)
            return true;
    return sim->drained;
}

static bool has_happened(const struct job *job, Cause__Kind kind, uint32_t status)
{
    const struct sim *sim = job->sim;

    switch (kind) {
    case CAUSE__KIND__HOST_LOST:
        return (is_a_host_gone(sim) || sim->lost_supervisor) &&
               (status == STATUS_TUTTI || follows_abort(job, status));
    case CAUSE__KIND__NOT_STARTED:
        return is_a_host_gone(sim) || sim->stopping || job->met_sick_host;
    case CAUSE__KIND__TIMEOUT:
        return job->spec->timeout_ms && sim->agenda.now >= job->submitted + (msec_t)job->spec->timeout_ms &&
               status == STATUS_TIMEOUT;
    case CAUSE__KIND__INTERRUPTED:
        return job->interrupted || sim->stopping;
    default:
        return kind == CAUSE__KIND__OUTPUT && job->pipe_closed && status == STATUS_SIGNAL + SIGPIPE;
    }
}

/* The others can go on only if they are told. */
static void check_announced(const struct job *job, const JobStatus *status, const RankStatus *row)
{
    const struct rank *rank = find_rank(job, status, row->world, row->rank);

    EXPECT(&job->sim->fate, !rank || !row->lost || rank->announced || is_a_host_gone(job->sim),
           "job %u: the loss of rank %u of its world %u is never announced", job->id, row->rank, row->world);
}

static void check_restarts(const struct job *job, const JobStatus *status)
{
    bool is_final = job->interrupted || job->pipe_closed || job->sim->stopping || job->spec->timeout_ms;

    VEC_EACH (world, &job->worlds)
        for (uint32_t number = 0; number < (*world)->size; number++)
            is_final |= (*world)->ranks[number].refused && !(*world)->parent;
    EXPECT(&job->sim->fate,
           is_final || status->cause->kind == CAUSE__KIND__NOT_STARTED || !status->status ||
               status->restarts == job->spec->restarts || is_a_host_gone(job->sim),
           "job %u fails without using its restarts", job->id);
}

void final_status_check(const struct job *job, const JobStatus *status)
{
    const Cause *cause = status->cause;
    const struct rank *blamed = find_rank(job, status, cause->world, cause->rank);

    VEC_EACH (world, &job->worlds)
        EXPECT(&job->sim->fate, (*world)->drained, "job %u has finished before world %u is drained", job->id,
               (*world)->id);
    for (size_t i = 0; i < status->n_ranks; i++) {
        check_row(job, status, status->ranks[i]);
        check_announced(job, status, status->ranks[i]);
    }
    check_restarts(job, status);
    EXPECT(&job->sim->fate, job->told_end || !*job->spec->events, "job %u has no event for its end", job->id);
    if (status->status == 0)
        check_success(job, status);
    else
        EXPECT(&job->sim->fate,
               cause->world ? blamed && is_guilty(blamed, cause->kind, status->status)
                            : has_happened(job, cause->kind, status->status),
               "job %u fails with %u for an untrue cause: %s", job->id, status->status, cause->detail);
}
