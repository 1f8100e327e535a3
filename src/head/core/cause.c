#include "head/core/cause.h"

#include <signal.h>

#include "head/core/crash_report.h"
#include "head/core/early_exit.h"
#include "head/core/failure_messages.h"
#include "head/core/job.h"
#include "head/core/scheduler.h"
#include "head/core/stop.h"
#include "head/core/world.h"
#include "lib/base/words.h"

struct cause cause_plain(const struct job *job, Cause__Kind kind, int status, char *detail)
{
    return (struct cause){
        .kind = kind, .status = status, .node = ID_NONE, .detail = detail, .at = job->head->now};
}

struct cause cause_of_rank(const struct world *world, uint32_t rank, Cause__Kind kind, int status, char *what)
{
    what = crash_report_word_end(world, rank, what);
    char *name = world_name_rank(world, rank);
    struct cause cause = cause_plain(world->job, kind, status, xasprintf("%s %s", name, what));

    cause.what = cause.detail + strlen(name) + 1;
    cause.ordinal = world->ordinal;
    cause.rank = rank;
    cause.node = world->ranks[rank].node;
    free(name);
    free(what);
    return cause;
}

struct cause cause_unfinalized(const struct world *world, uint32_t rank)
{
    struct cause cause = cause_of_rank(world, rank, CAUSE__KIND__NO_FINALIZE, 1,
                                       xstrdup("exited without calling MPI_Finalize"));

    if (!crash_report_find(world->job, world->ordinal, rank))
        cause.hint = "if the program is meant to end that way, as with _exit(), pass --allow-no-finalize";
    return cause;
}

static char *word_death(const Exit *exit)
{
    if (exit->out_of_memory && exit->memory_limit)
        return xasprintf("was killed by the kernel: out of memory (limit %s)",
                         words_size(exit->memory_limit).text);
    if (exit->out_of_memory)
        return xstrdup("was killed by the kernel: the host is out of memory");
    if (exit->signal)
        return xasprintf("was killed by %s%s", words_signal((int)exit->signal).text,
                         exit->dumped_core ? " and dumped core" : "");
    return xasprintf("exited with status %u", exit->code);
}

struct cause cause_of_exit(const struct world *world, const Exit *exit)
{
    if (!exit->signal && !exit->code)
        return cause_unfinalized(world, exit->rank);
    Cause__Kind kind = exit->out_of_memory ? CAUSE__KIND__OUT_OF_MEMORY
                       : exit->signal      ? CAUSE__KIND__SIGNAL
                                           : CAUSE__KIND__EXIT;
    struct cause cause =
        cause_of_rank(world, exit->rank, kind,
                      (int)(exit->signal ? STATUS_SIGNAL + exit->signal : exit->code), word_death(exit));
    uint32_t signo =
        exit->crash ? exit->crash->signal : exit->signal; /* also of a program behind a wrapper */
    cause.may_follow = world->ranks[exit->rank].active && !exit->out_of_memory && !exit->dumped_core &&
                       (!signo || signo == SIGABRT || signo == SIGPIPE);
    if (cause.status == STATUS_SIGNAL + SIGPIPE && world->ranks[exit->rank].left_pmi)
        cause.hint = "MPICH 4 allows one MPI program in each rank; give the next a launch of its own";
    if (early_exit_lacked_socket(world, exit))
        cause.hint = "a wrapper has closed the descriptor that MPICH needs (PMI_FD): run with -pmi-port";
    return cause;
}

static void replace(struct cause *old, struct cause cause)
{
    free(old->detail);
    *old = cause;
}

bool cause_blame(struct job *job, struct cause cause)
{
    job_touch(job);
    if (job->attempt.cause.status != 0) {
        free(cause.detail);
        return false;
    }
    replace(&job->attempt.cause, cause);
    job->attempt.announced = false;
    return true;
}

void cause_fail(struct job *job, struct cause cause)
{
    cause_blame(job, cause);
    if (!job->interrupt)
        stop_now(job);
}

void cause_precede(struct job *job, struct cause cause)
{
    struct attempt *attempt = &job->attempt;

    free(attempt->consequence);
    attempt->consequence = NULL;
    attempt->corrected |= attempt->announced;
    attempt->announced = false;
    replace(&attempt->cause, cause);
}

void cause_outrank(struct job *job, struct cause cause)
{
    char *consequence = job->attempt.announced ? NULL : xstrdup(job->attempt.cause.detail);

    cause_precede(job, cause);
    job->attempt.consequence = consequence;
}

bool cause_deserves_restart(const struct job *job)
{
    const struct cause *cause = &job->attempt.cause;
    bool cannot_run = cause->kind == CAUSE__KIND__EXIT &&
                      (cause->status == STATUS_NOT_FOUND || cause->status == STATUS_NOT_EXECUTABLE);

    bool host_lost = cause->kind == CAUSE__KIND__HOST_LOST;

    if (job->final)
        return false;
    /* Ranks may fail because their peers were stopped. If all have ended by themselves, the job is done. */
    if (job->attempt.restart_asked)
        return cause->status != 0 || job->attempt.stopped > 0;
    return cause->status != 0 && !cannot_run && (host_lost || !job->spec->restarts_for_hosts_only) &&
           job->restarts - job->free_restarts < job->spec->restarts;
}

bool cause_forgo_restart(struct job *job)
{
    struct attempt *attempt = &job->attempt;
    bool due = cause_deserves_restart(job);

    job->final = true;
    if (!due)
        return false;
    failure_messages_cause(job);
    replace(&attempt->cause, (struct cause){0});
    free(attempt->consequence);
    attempt->consequence = NULL;
    attempt->corrected = false;
    return true;
}

void cause_count_loss(struct job *job, struct cause cause, size_t count)
{
    job->attempt.lost += count;
    if (job->attempt.first_loss.status == 0)
        job->attempt.first_loss = cause;
    else
        free(cause.detail);
}

void cause_lose_rank(struct world *world, uint32_t rank, struct cause cause)
{
    world->ranks[rank].lost = true;
    for (uint32_t slot = 0; slot < world->ranks[rank].slots; slot++)
        scheduler_hold_slot(world->job, world->ranks[rank].node);
    failure_messages_loss(world, rank, &cause);
    cause_count_loss(world->job, cause, 1);
}
