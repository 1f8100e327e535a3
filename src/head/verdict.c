#include "head/verdict.h"

#include <signal.h>

#include "base/words.h"
#include "exchange/exchange.h"
#include "head/announce.h"
#include "head/children.h"
#include "head/job.h"
#include "head/roster.h"
#include "head/stop.h"
#include "head/timeline.h"
#include "head/world.h"

enum {
    ABSENCE_PATIENCE = 1000, /* a peer that initializes and finalizes this quickly did not wait */
    RERUN_PATIENCE = 5000,   /* the same for a peer that has initialized once more than the rank that left */
    DOUBT_PATIENCE = 5000,
    REFUSAL_COMPANY = 1000, /* other hosts may have the same to say */
    STACKS_PATIENCE = 20000,
};

static struct cause plain_cause(const struct job *job, Cause__Kind kind, int status, char *detail)
{
    return (struct cause){
        .kind = kind, .status = status, .node = ID_NONE, .detail = detail, .at = job->head->now};
}

/* Takes `what`, which completes a sentence about the rank. */
static struct cause rank_cause(const struct world *world, uint32_t rank, Cause__Kind kind, int status,
                               char *what)
{
    char *name = world_name_rank(world, rank);
    struct cause cause = plain_cause(world->job, kind, status, xasprintf("%s %s", name, what));

    cause.ordinal = world->ordinal;
    cause.rank = rank;
    cause.node = world->ranks[rank].node;
    free(name);
    free(what);
    return cause;
}

static struct cause unfinalized_cause(const struct world *world, uint32_t rank)
{
    struct cause cause =
        rank_cause(world, rank, CAUSE__KIND__NO_FINALIZE, 1, xstrdup("exited without calling MPI_Finalize"));

    cause.hint = "if the program is meant to end that way, as with _exit(), pass --allow-no-finalize";
    return cause;
}

static struct cause absence_cause(const struct world *world, uint32_t rank)
{
    return rank_cause(world, rank, CAUSE__KIND__NO_INIT, 1,
                      xasprintf("exited without calling MPI_Init%s, while other ranks wait for it",
                                world->ranks[rank].inits ? " again" : ""));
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

static struct cause exit_cause(const struct world *world, const Exit *exit)
{
    if (!exit->signal && !exit->code)
        return unfinalized_cause(world, exit->rank);
    Cause__Kind kind = exit->out_of_memory ? CAUSE__KIND__OUT_OF_MEMORY
                       : exit->signal      ? CAUSE__KIND__SIGNAL
                                           : CAUSE__KIND__EXIT;
    struct cause cause =
        rank_cause(world, exit->rank, kind, (int)(exit->signal ? STATUS_SIGNAL + exit->signal : exit->code),
                   word_death(exit));
    cause.may_follow = world->ranks[exit->rank].active && !exit->out_of_memory && !exit->dumped_core &&
                       (!exit->signal || exit->signal == SIGABRT || exit->signal == SIGPIPE);
    return cause;
}

static void replace(struct cause *old, struct cause cause)
{
    free(old->detail);
    *old = cause;
}

/* Takes `cause`, and keeps it if it is the job's first. An interrupt that no rank has died of is none. */
static bool blame(struct job *job, struct cause cause)
{
    job_touch(job);
    if (job->now.cause.status != 0) {
        free(cause.detail);
        return false;
    }
    replace(&job->now.cause, cause);
    job->now.announced = false;
    return true;
}

static void fail(struct job *job, struct cause cause)
{
    blame(job, cause);
    if (!job->interrupt)
        stop_now(job);
}

/* Takes `cause`, which came to light after what it brought about. */
static void outrank(struct job *job, struct cause cause)
{
    struct attempt *attempt = &job->now;

    free(attempt->consequence);
    attempt->consequence = attempt->announced ? NULL : xstrdup(attempt->cause.detail);
    attempt->corrected = attempt->announced;
    attempt->announced = false;
    replace(&attempt->cause, cause);
}

/* Takes `cause`: `count` ranks of a recoverable job are lost. */
static void count_loss(struct job *job, struct cause cause, size_t count)
{
    job->now.lost += count;
    if (job->now.first_loss.status == 0)
        job->now.first_loss = cause;
    else
        free(cause.detail);
}

static void lose(struct world *world, uint32_t rank, struct cause cause)
{
    struct attempt *attempt = &world->job->now;

    world->ranks[rank].lost = true;
    timeline_say(world->job, "rank-lost", "%s%s", cause.detail,
                 attempt->running && attempt->stop == STOP_NONE ? "; the job goes on" : "");
    count_loss(world->job, cause, 1);
}

static void tell_exchange(struct world *world, uint32_t rank, bool lost)
{
    struct head *head = world->job->head;

    exchange_ranks_ended(head->exchange, world->wire->id, IDSET_OF(rank), lost, head->now);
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

void verdict_initialized(struct world *world, uint32_t rank)
{
    if (world->ranks[rank].inits > world->most_inits)
        world->most_inits = world->ranks[rank].inits;
    watch_absentee(world);
}

static void note_absentee(struct world *world, uint32_t rank)
{
    if (world->absentee == ID_NONE || world->ranks[rank].inits < world->ranks[world->absentee].inits)
        world->absentee = rank;
    watch_absentee(world);
}

/* A rank that fails while it waits for one that has left is not the first cause. */
static void blame_who_left(struct world *world, uint32_t rank)
{
    if (!world->ranks[rank].active)
        return;
    if (!idset_is_empty(&world->doubtful))
        blame(world->job, unfinalized_cause(world, idset_next(&world->doubtful, 0)));
    else if (outruns_absentee(world, rank))
        blame(world->job, absence_cause(world, world->absentee));
}

static void judge_refusal(struct world *world, const Exit *exit)
{
    announce_add_refusal(world, exit->rank, exit->refusal);
    if (world->doomed)
        return;
    int status = exit->refusal->status ? (int)exit->refusal->status : STATUS_TUTTI;
    blame(world->job,
          rank_cause(world, exit->rank, CAUSE__KIND__NOT_STARTED, status, xstrdup("did not start")));
    world->job->final = true;
    stop_after(world->job, REFUSAL_COMPANY);
}

/* What a rank does once tutti has told it to end matters only when a signal from outside is the reason. */
static void judge_stopped(struct world *world, const Exit *exit)
{
    struct job *job = world->job;
    struct cause *cause = &job->now.cause;
    int signo = (int)exit->signal;

    job->now.stopped++;
    if (cause->kind != CAUSE__KIND__INTERRUPTED || cause->status != 0)
        return;
    if (!exit->out_of_memory && (signo == job->interrupt || stop_is_meant_by(signo)))
        cause->status = STATUS_SIGNAL + job->interrupt;
    else if (signo)
        blame(job, exit_cause(world, exit));
    else
        cause->status = (int)exit->code;
}

/* Returns whether the rank is lost to the others. */
static bool judge_recoverable(struct world *world, const Exit *exit, bool unfinalized)
{
    if (exit->signal || unfinalized) {
        lose(world, exit->rank, exit_cause(world, exit));
        return true;
    }
    if (exit->code && !blame(world->job, exit_cause(world, exit)))
        world->job->now.failed++;
    return exit->code && world->ranks[exit->rank].inits == 0;
}

/* Whether a crash, heard of after the job's cause, began before it. Dumping core takes time, and tutti did
 * not stop this rank, so it was dying already. */
static bool came_first(const struct job *job, const Exit *crash)
{
    const struct cause *cause = &job->now.cause;

    if (cause->kind == CAUSE__KIND__ABORT)
        return true;
    if (crash->dumped_core && cause->kind == CAUSE__KIND__EXIT)
        return !job->spec->keep_going;
    return cause->may_follow && (crash->dumped_core || crash->out_of_memory);
}

static void judge_failure(struct world *world, const Exit *exit)
{
    struct job *job = world->job;
    struct cause cause = exit_cause(world, exit);

    if (exit->signal && !cause.may_follow && came_first(job, exit)) {
        outrank(job, cause);
        return;
    }
    if (cause.may_follow || !cause.status)
        blame_who_left(world, exit->rank);
    job->now.failed += !blame(job, cause);
    if (job->spec->keep_going && !exit->signal && !world->ranks[exit->rank].active)
        note_absentee(world, exit->rank);
    else if (!job->interrupt)
        stop_now(job);
}

void verdict_exit(struct world *world, const Exit *exit)
{
    const struct rank *rank = &world->ranks[exit->rank];
    const JobSpec *spec = world->job->spec;
    bool failed = exit->signal || exit->code;
    bool unfinalized = rank->active && (failed || !spec->allow_no_finalize), lost = failed || unfinalized;

    if (exit->refusal) {
        judge_refusal(world, exit);
    } else if (world->doomed || rank->aborted) {
        lost = true;
    } else if (exit->stopped) {
        judge_stopped(world, exit);
    } else if (!failed && unfinalized && rank->finalizes_at_exit) {
        idset_add(&world->doubtful, exit->rank);
        world->doubt_deadline = msec_min(world->doubt_deadline, world->job->head->now + DOUBT_PATIENCE);
        return;
    } else if (spec->recoverable) {
        lost = judge_recoverable(world, exit, unfinalized);
    } else if (lost) {
        judge_failure(world, exit);
    } else {
        note_absentee(world, exit->rank);
    }
    tell_exchange(world, exit->rank, lost);
}

void verdict_abort(struct world *world, const Abort *abort)
{
    struct job *job = world->job;
    int status = abort->code & 0xff ? abort->code & 0xff : abort->code != 0;
    struct buf what = {0};

    world->ranks[abort->rank].aborted = true;
    if (world->doomed || job->now.cause.kind == CAUSE__KIND__ABORT)
        return;
    if (abort->broke_protocol)
        buf_puts(&what, "broke the PMI protocol on its socket (PMI_FD)");
    else
        buf_printf(&what, "aborted the job with code %d", abort->code);
    if (*abort->text && strcmp(abort->text, "N/A") != 0 && strcmp(abort->text, "abort") != 0)
        buf_printf(&what, ": %s", abort->text);
    struct cause cause = rank_cause(world, abort->rank, CAUSE__KIND__ABORT, status, buf_take(&what));
    cause.may_follow = true;
    if (!job->spec->recoverable)
        blame_who_left(world, abort->rank);
    blame(job, cause);
    stop_now(job);
}

void verdict_missed(struct world *world, uint32_t rank)
{
    struct job *job = world->job;

    if (!job->spec->recoverable && !world->doomed && job->now.stop == STOP_NONE &&
        world->ranks[rank].state == RANK_STATUS__STATE__EXITED && world->ranks[rank].inits == 0)
        fail(job, absence_cause(world, rank));
}

void verdict_host_lost(struct world *world, uint32_t node, const struct idset *ranks, bool undrained)
{
    struct job *job = world->job;
    struct buf text = {0};

    if (world->launched && !idset_is_empty(ranks))
        exchange_ranks_ended(job->head->exchange, world->wire->id, ranks, true, job->head->now);
    if (world->doomed || (idset_is_empty(ranks) && !undrained))
        return;
    announce_add_host(job, node);
    buf_printf(&text, "lost %s: %s", roster_name(job->head, node), job->head->members.items[node].detail);
    struct cause cause = plain_cause(job, CAUSE__KIND__HOST_LOST, STATUS_TUTTI, buf_take(&text));
    cause.node = node;
    if (job->spec->recoverable) {
        IDSET_EACH (rank, ranks)
            world->ranks[rank].lost = true;
        count_loss(job, cause, idset_count(ranks));
    } else if (job->now.cause.may_follow && !idset_is_empty(ranks) && job->now.stop != STOP_KILL) {
        outrank(job, cause);
    } else {
        fail(job, cause);
    }
}

void verdict_slow_start(struct world *world, const struct idset *nodes)
{
    struct job *job = world->job;
    char *names = roster_names(job->head, nodes);
    char *text =
        xasprintf("%s has not started on %s after %s; is its file system responding?", world->program, names,
                  words_time((msec_t)job->head->config.pool->start_timeout_ms).text);

    if (world->spawn && !world->doomed) {
        timeline_say(job, "spawn-failed", "cannot spawn: %s", text);
        children_doom(world);
    } else if (!world->spawn) {
        verdict_no_hosts(job, idset_next(nodes, 0), text);
    }
    free(names);
    free(text);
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
            lose(world, rank, unfinalized_cause(world, rank));
        else if (guilty)
            fail(world->job, unfinalized_cause(world, rank));
        tell_exchange(world, rank, guilty);
    }
}

/* Ranks that may have done no wrong are cleared when the rest of their world ends by itself. */
void verdict_advance(struct world *world)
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
            fail(job, absence_cause(world, world->absentee));
    }
    if (job->now.stop == STOP_DUE && job->now.cause.kind == CAUSE__KIND__NOT_STARTED && world->ordinal == 1 &&
        idset_is_empty(&world->unstarted))
        stop_now(job);
}

void verdict_fail(struct job *job, Cause__Kind kind, int status, const char *text)
{
    job->final = true;
    if (!blame(job, plain_cause(job, kind, status, xstrdup(text))) && status == STATUS_TUTTI)
        timeline_say(job, "failure", "%s", text);
    if (!job->interrupt)
        stop_now(job);
}

void verdict_no_hosts(struct job *job, uint32_t node, const char *text)
{
    struct cause cause = plain_cause(job, CAUSE__KIND__NOT_STARTED, STATUS_TUTTI, xstrdup(text));

    cause.node = node;
    job->final = true;
    fail(job, cause);
}

void verdict_no_room(struct job *job, const struct error *err)
{
    bool hosts_lost = job->restarts || job->fitted;
    char *text = xasprintf("%s%s%s%s", hosts_lost ? "too few hosts are left: " : "", err->text,
                           *err->hint ? "\n" : "", err->hint);

    verdict_fail(job, hosts_lost ? CAUSE__KIND__HOST_LOST : CAUSE__KIND__NOT_STARTED,
                 hosts_lost ? STATUS_TUTTI : STATUS_USAGE, text);
    free(text);
}

void verdict_timeout(struct job *job)
{
    char *text = xasprintf("the time limit of %s is up", words_time((msec_t)job->spec->timeout_ms).text);

    job->final = true;
    if (job->now.stop != STOP_NONE && job->now.cause.status != 0) {
        free(text);
        return;
    }
    blame(job, plain_cause(job, CAUSE__KIND__TIMEOUT, STATUS_TIMEOUT, text));
    if (job->interrupt)
        stop_now(job);
    else
        stop_after(job, STACKS_PATIENCE);
}

void verdict_interrupt(struct job *job, int signo, const char *by)
{
    bool unstarted = job->phase == PHASE_WAITING || job->phase == PHASE_STAGING;
    char *text =
        xasprintf("interrupted by %s%s%s", words_signal(signo).text, by ? " from " : "", by ? by : "");

    if (job->now.cause.kind == CAUSE__KIND__NONE && (unstarted || job->now.running))
        blame(job, plain_cause(job, CAUSE__KIND__INTERRUPTED, unstarted ? STATUS_SIGNAL + signo : 0, text));
    else
        free(text);
}

void verdict_conclude(struct job *job)
{
    struct attempt *attempt = &job->now;

    if (attempt->first_loss.status == 0)
        return;
    if (attempt->cause.kind == CAUSE__KIND__ABORT) {
        struct cause cause = attempt->first_loss;

        cause.status = attempt->cause.status;
        outrank(job, cause);
        attempt->corrected = false;
    } else if (attempt->cause.status == 0 && attempt->lost >= attempt->started) {
        blame(job, attempt->first_loss);
        attempt->announced = true;
        announce_hosts(job);
        timeline_say(job, "failure", "every rank is lost");
    } else {
        return;
    }
    attempt->first_loss = (struct cause){0};
}
