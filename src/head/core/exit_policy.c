#include "head/core/exit_policy.h"

#include <signal.h>

#include "head/core/blame.h"
#include "head/core/cause.h"
#include "head/core/early_exit.h"
#include "head/core/failure_messages.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/mixed_protocols.h"
#include "head/core/shared_input.h"
#include "head/core/spawn.h"
#include "head/core/stop.h"
#include "head/core/timeline.h"
#include "head/core/world.h"
#include "head/exchange/exchange.h"
#include "lib/base/words.h"

enum {
    REFUSAL_BATCH_MS = 1000, /* other hosts may have the same to say */
    STACKS_TIMEOUT_MS = 20000,
};

/* Once every host has answered, no other refusal is to come. */
void exit_policy_advance(struct world *world)
{
    struct job *job = world->job;

    early_exit_advance(world);
    mixed_protocols_advance(world);
    shared_input_advance(world);
    if (job->attempt.stop == STOP_DUE && job->attempt.cause.kind == CAUSE__KIND__NOT_STARTED &&
        world->ordinal == 1 && idset_is_empty(&world->unstarted))
        stop_now(job);
}

static void judge_refusal(struct world *world, const Exit *exit)
{
    failure_messages_add_refusal(world, exit->rank, exit->refusal);
    if (world->doomed)
        return;
    int status = exit->refusal->status ? (int)exit->refusal->status : STATUS_TUTTI;
    cause_blame(world->job,
                cause_of_rank(world, exit->rank, CAUSE__KIND__NOT_STARTED, status, xstrdup("did not start")));
    world->job->final = true;
    stop_after(world->job, REFUSAL_BATCH_MS);
}

/* What a rank does once tutti has told it to end matters only when a signal from outside is the reason. */
static void judge_stopped(struct world *world, const Exit *exit)
{
    struct job *job = world->job;
    struct cause *cause = &job->attempt.cause;
    int signo = (int)exit->signal;

    job->attempt.stopped++;
    if (cause->kind != CAUSE__KIND__INTERRUPTED || cause->status != 0)
        return;
    if (!exit->out_of_memory && (signo == job->interrupt || stop_is_meant_by(signo)))
        cause->status = STATUS_SIGNAL + job->interrupt;
    else if (signo)
        cause_blame(job, cause_of_exit(world, exit));
    else
        cause->status = (int)exit->code;
}

/* Returns whether the rank is lost to the others. */
static bool judge_recoverable(struct world *world, const Exit *exit, bool unfinalized)
{
    if (exit->signal || unfinalized) {
        cause_lose_rank(world, exit->rank, cause_of_exit(world, exit));
        return true;
    }
    if (exit->code)
        blame_failure(world, cause_of_exit(world, exit), exit);
    return exit->code && world->ranks[exit->rank].inits == 0;
}

/* Whether a crash, heard of after the job's cause, began before it. Dumping core takes time, and tutti did
 * not stop this rank, so it was dying already. */
static bool came_first(const struct job *job, const Exit *crash)
{
    const struct cause *cause = &job->attempt.cause;

    if (crash->last_words && crash->last_words->symptom == SYMPTOM__PEER_LOST && crash->signal != SIGKILL)
        return false;
    if (cause->kind == CAUSE__KIND__ABORT)
        return true;
    if (crash->dumped_core && cause->kind == CAUSE__KIND__EXIT)
        return !job->spec->keep_going;
    return cause->may_follow && (crash->dumped_core || crash->out_of_memory);
}

static void judge_failure(struct world *world, const Exit *exit)
{
    struct job *job = world->job;
    struct cause cause = cause_of_exit(world, exit);

    if (exit->signal && !cause.may_follow && came_first(job, exit)) {
        cause_outrank(job, cause);
        return;
    }
    if (cause.may_follow || !cause.status)
        early_exit_blame(world, exit->rank);
    blame_failure(world, cause, exit);
    if (job->spec->keep_going && !exit->signal && !world->ranks[exit->rank].active)
        early_exit_note(world, exit->rank);
    else if (!job->interrupt)
        blame_stop(job);
}

void exit_policy_exit(struct world *world, const Exit *exit)
{
    const struct rank *rank = &world->ranks[exit->rank];
    const JobSpec *spec = world->job->spec;
    bool failed = exit->signal || exit->code;
    bool unfinalized = rank->active && (failed || !spec->allow_no_finalize), lost = failed || unfinalized;

    if (exit->refusal) {
        judge_refusal(world, exit);
    } else if (world->doomed) {
        lost = true;
    } else if (rank->aborted) {
        lost = true;
        blame_stopped(world, exit);
    } else if (exit->stopped) {
        judge_stopped(world, exit);
        blame_stopped(world, exit);
    } else if (!failed && unfinalized && rank->finalizes_at_exit) {
        early_exit_doubt(world, exit->rank);
        return;
    } else if (spec->recoverable) {
        lost = judge_recoverable(world, exit, unfinalized);
    } else if (lost) {
        judge_failure(world, exit);
    } else {
        early_exit_note(world, exit->rank);
    }
    world_tell_exchange(world, exit->rank, lost);
}

void exit_policy_abort(struct world *world, const Abort *abort)
{
    struct job *job = world->job;
    int status = abort->code & 0xff ? abort->code & 0xff : abort->code != 0;
    struct buf what = {0};

    world->ranks[abort->rank].aborted = true;
    if (world->doomed || job->attempt.cause.kind == CAUSE__KIND__ABORT)
        return;
    if (abort->broke_protocol)
        buf_puts(&what, "broke the PMI protocol on its socket (PMI_FD)");
    else
        buf_printf(&what, "aborted the job with code %d", abort->code);
    if (*abort->text && strcmp(abort->text, "N/A") != 0 && strcmp(abort->text, "abort") != 0)
        buf_printf(&what, ": %s", abort->text);
    struct cause cause = cause_of_rank(world, abort->rank, CAUSE__KIND__ABORT, status, buf_take(&what));
    cause.may_follow = true;
    if (!job->spec->recoverable)
        early_exit_blame(world, abort->rank);
    blame_failure(world, cause, NULL);
    blame_stop(job);
}

void exit_policy_host_lost(struct world *world, uint32_t node, const struct idset *ranks, bool undrained,
                           const char *supervisor)
{
    struct job *job = world->job;
    struct buf text = {0};

    if (world->launched && !idset_is_empty(ranks))
        exchange_ranks_ended(job->head->exchange, world->wire->id, ranks, true, job->head->now);
    if (world->doomed || (idset_is_empty(ranks) && !undrained))
        return;
    if (supervisor) {
        buf_printf(&text, "lost the job's ranks on %s: %s", hosts_name(job->head, node), supervisor);
    } else {
        failure_messages_add_host(job, node);
        buf_printf(&text, "lost %s: %s", hosts_name(job->head, node), job->head->hosts.items[node].detail);
    }
    struct cause cause = cause_plain(job, CAUSE__KIND__HOST_LOST, STATUS_TUTTI, buf_take(&text));
    cause.node = node;
    if (supervisor && job->spec->recoverable && world->launched)
        timeline_say_failure(job, &cause, "host-lost", "%s", cause.detail);
    if (job->spec->recoverable && world->launched) {
        IDSET_EACH (rank, ranks)
            world->ranks[rank].lost = true;
        cause_count_loss(job, cause, idset_count(ranks));
    } else if (blame_falls_on_host(job, node) && !idset_is_empty(ranks) &&
               !job->head->hosts.items[node].stuck) {
        cause_outrank(job, cause);
    } else {
        cause_fail(job, cause);
    }
}

void exit_policy_slow_start(struct world *world, const struct idset *nodes)
{
    struct job *job = world->job;
    char *names = hosts_names(job->head, nodes);
    char *text =
        xasprintf("%s has not started on %s after %s; is its file system responding?", world->program, names,
                  words_time((msec_t)job->head->config.pool->start_timeout_ms).text);

    if (world->spawn && !world->doomed) {
        timeline_say(job, "spawn-failed", "cannot spawn: %s", text);
        spawn_doom(world);
    } else if (!world->spawn) {
        exit_policy_no_hosts(job, idset_next(nodes, 0), text);
    }
    free(names);
    free(text);
}

void exit_policy_fail(struct job *job, Cause__Kind kind, int status, const char *text)
{
    job->final = true;
    if (!cause_blame(job, cause_plain(job, kind, status, xstrdup(text))) && status == STATUS_TUTTI)
        timeline_say(job, "failure", "%s", text);
    if (!job->interrupt)
        stop_now(job);
}

void exit_policy_no_hosts(struct job *job, uint32_t node, const char *text)
{
    struct cause cause = cause_plain(job, CAUSE__KIND__NOT_STARTED, STATUS_TUTTI, xstrdup(text));

    cause.node = node;
    job->final = true;
    cause_fail(job, cause);
}

void exit_policy_no_room(struct job *job, const struct error *err)
{
    if (job_hosts_relent(job) || health_refuses(job, err))
        return;
    bool none = idset_is_empty(&job->head->usable), hosts_lost = none || job->restarts || job->fitted;
    char *text = xasprintf("%s%s%s%s", hosts_lost && !none ? "too few hosts are left: " : "", err->text,
                           *err->hint ? "\n" : "", err->hint);

    exit_policy_fail(job, hosts_lost ? CAUSE__KIND__HOST_LOST : CAUSE__KIND__NOT_STARTED,
                     hosts_lost ? STATUS_TUTTI : STATUS_USAGE, text);
    free(text);
}

void exit_policy_timeout(struct job *job)
{
    char *text = xasprintf("the time limit of %s is up", words_time((msec_t)job->spec->timeout_ms).text);

    cause_forgo_restart(job);
    if (job->attempt.stop != STOP_NONE && job->attempt.cause.status != 0) {
        free(text);
        return;
    }
    struct cause cause = cause_plain(job, CAUSE__KIND__TIMEOUT, STATUS_TIMEOUT, text);
    if (job->attempt.cause.status != 0) {
        failure_messages_cause(job);
        timeline_say_failure(job, &cause, "failure", "%s", text);
    }
    cause_blame(job, cause);
    if (job->interrupt)
        stop_now(job);
    else
        stop_after(job, STACKS_TIMEOUT_MS);
}

void exit_policy_interrupt(struct job *job, int signo, const char *by)
{
    bool before_run = cause_forgo_restart(job) || job->phase == PHASE_WAITING || job->phase == PHASE_STAGING;
    char *text =
        xasprintf("interrupted by %s%s%s", words_signal(signo).text, by ? " from " : "", by ? by : "");

    bool cuts_work_short = before_run || (job->attempt.linger.working && job->phase == PHASE_RUNNING);

    if (job->attempt.cause.kind == CAUSE__KIND__NONE && (cuts_work_short || job->attempt.running))
        cause_blame(job, cause_plain(job, CAUSE__KIND__INTERRUPTED,
                                     cuts_work_short ? STATUS_SIGNAL + signo : 0, text));
    else
        free(text);
}

void exit_policy_conclude(struct job *job)
{
    struct attempt *attempt = &job->attempt;

    if (attempt->first_loss.status == 0)
        return;
    if (attempt->cause.kind == CAUSE__KIND__ABORT) {
        struct cause cause = attempt->first_loss;

        cause.status = attempt->cause.status;
        cause_outrank(job, cause);
        attempt->corrected = false;
    } else if (attempt->cause.status == 0 && attempt->lost >= attempt->started) {
        cause_blame(job, attempt->first_loss);
        attempt->announced = true;
        failure_messages_hosts(job);
        timeline_say(job, "failure", "every rank is lost");
    } else {
        return;
    }
    attempt->first_loss = (struct cause){0};
}
