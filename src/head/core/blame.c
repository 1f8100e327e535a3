#include "head/core/blame.h"

#include <signal.h>

#include "head/core/control_requests.h"
#include "head/core/job.h"
#include "head/core/world.h"
#include "lib/wire/last_words.h"

enum {
    RECENT_MS = 30000, /* an error that is older says nothing about a rank's end */
    FRESH_MS = 3000,   /* a rank that wrote an error this shortly before a failure may be about to exit */
    LEAD_MS = 100,     /* errors that are closer than this may have been written in either order */
    SLOW_EXIT_MS = 300,
    OVERTAKE_MS = 1000, /* by so much the news of a peer's exit may be ahead of that of a rank's death */
    FRESH_HOLD_MS = 2000,
    MIN_HOLD_MS = 1000,
    DOUBT_MS = 3000, /* in a job that goes on, the user is told after so long */
    MAX_HOLD_MS = 10000,
    TIME_OUT_HOLD_MS = 1500, /* for the other ranks that wait for the same one to time out too */
    A_WHILE_MS = 3000,       /* the end of a shorter job is not put off for stacks */
    STACKS_TIMEOUT_MS = 20000,
};

void blame_clear(struct blame *blame)
{
    idset_clear(&blame->answered);
    wire_free(blame->words);
}

void blame_note_errors(struct world *world, const Output *output)
{
    Symptom symptom;

    if (!last_words_show_error(output->data.data, output->data.len, &symptom))
        return;
    struct rank_errors *errors = &rank_make_details(&world->ranks[output->rank])->errors;

    errors->error_at = world->job->head->now;
    if (symptom) {
        errors->symptom = symptom;
        errors->symptom_at = errors->error_at;
    }
}

static bool is_time_out(Symptom symptom)
{
    return symptom == SYMPTOM__TIMED_OUT || symptom == SYMPTOM__PEER_TIMED_OUT;
}

/* A wrapper passes its program's end on as such a status. */
static bool is_crash_or_kill(int status)
{
    int signo = status - STATUS_SIGNAL;

    return signo == SIGSEGV || signo == SIGBUS || signo == SIGFPE || signo == SIGILL || signo == SIGKILL;
}

/* A crash or a kill is no way to react to a peer's death, unless the rank has said so. */
static bool may_be_reaction(const struct cause *cause)
{
    return cause->symptom || cause->kind == CAUSE__KIND__ABORT ||
           (cause->kind == CAUSE__KIND__EXIT && !is_crash_or_kill(cause->status)) ||
           (cause->kind == CAUSE__KIND__SIGNAL &&
            (cause->status == STATUS_SIGNAL + SIGABRT || cause->status == STATUS_SIGNAL + SIGPIPE));
}

/* When the rank wrote its last error, or 0. */
static msec_t error_time(const struct world *world, uint32_t rank, const LastWords *words)
{
    return words && words->age_ms ? world->job->head->now - (msec_t)words->age_ms
                                  : rank_details(&world->ranks[rank])->errors.error_at;
}

/* Fills in `symptom` and `error_at`. Returns the words if they bear on this failure. */
static const LastWords *read_evidence(const struct world *world, struct cause *cause, const Exit *exit)
{
    const struct rank *rank = &world->ranks[cause->rank];
    const LastWords *words = exit ? exit->last_words : NULL;
    msec_t written = error_time(world, cause->rank, words);
    bool recent = !written || cause->at - written < RECENT_MS; /* an Exit may overtake the output */
    bool lost_peer = words && recent && words->symptom == SYMPTOM__PEER_LOST && exit->signal != SIGKILL;

    if (!may_be_reaction(cause) && !lost_peer)
        return NULL;
    cause->error_at = recent ? written : 0;
    if (words && recent)
        cause->symptom = words->symptom;
    else if (!exit && cause->at - rank_details(rank)->errors.symptom_at < FRESH_MS)
        cause->symptom = rank_details(rank)->errors.symptom;
    else if (exit && exit->signal == SIGPIPE && !rank->inits)
        cause->symptom = SYMPTOM__DISCONNECTED;
    return recent || cause->status == 1 ? words : NULL; /* Python's status after an exception */
}

static void keep_words(struct job *job, const LastWords *words)
{
    struct blame *blame = &job->attempt.blame;

    wire_free(blame->words);
    blame->words = words ? wire_copy(words) : NULL;
    blame->ordinal = job->attempt.cause.ordinal;
    blame->rank = job->attempt.cause.rank;
}

const LastWords *blame_exception(const struct job *job)
{
    const struct blame *blame = &job->attempt.blame;
    const struct cause *cause = &job->attempt.cause;
    bool current = blame->words && blame->ordinal == cause->ordinal && blame->rank == cause->rank;

    return current && *blame->words->exception ? blame->words : NULL;
}

void blame_describe(const struct job *job, Cause *cause)
{
    const LastWords *words = blame_exception(job);

    if (job->attempt.cause.kind != CAUSE__KIND__NONE)
        cause->time_ms = job->attempt.cause.at + job->head->config.wall_offset;
    if (words) {
        cause->exception = words->exception;
        cause->traceback = words->traceback;
    }
}

/* When a failure first showed. */
static msec_t onset(const struct cause *cause)
{
    return cause->error_at ? cause->error_at : cause->at;
}

/* Whether `late`, which is heard of after the job's cause, is the better one. */
static bool goes_deeper(const struct job *job, const struct cause *late, const LastWords *words)
{
    const struct cause *cause = &job->attempt.cause;
    const LastWords *known = blame_exception(job);
    bool has_evidence = late->error_at || words || !may_be_reaction(late);

    if (!may_be_reaction(cause) || late->at - cause->at > MAX_HOLD_MS)
        return false;
    /* A silent exit may be the answer to another rank's time-out, but comes before a lost connection. */
    if (late->symptom != cause->symptom)
        return late->symptom < cause->symptom &&
               (has_evidence || (!is_time_out(cause->symptom) && late->kind != CAUSE__KIND__ABORT));
    if (job->spec->keep_going || job->spec->recoverable || cause->kind == CAUSE__KIND__ABORT ||
        (known && (!words || strcmp(known->exception, words->exception) == 0)))
        return false;
    if (!may_be_reaction(late))
        return late->kind != CAUSE__KIND__NO_FINALIZE && !cause->may_follow &&
               late->at - cause->at < OVERTAKE_MS;
    msec_t lead = onset(cause) - late->error_at;
    return late->error_at && lead >= 0 && lead < FRESH_MS &&
           (lead >= LEAD_MS || late->at - cause->at >= SLOW_EXIT_MS);
}

/* To be named as a consequence, the old cause must have done more than come second. */
static void replace_cause(struct job *job, struct cause cause, const LastWords *words)
{
    bool follows = cause.symptom < job->attempt.cause.symptom;

    job->attempt.failed += (job->attempt.consequence != NULL) + !follows;
    if (follows)
        cause_outrank(job, cause);
    else
        cause_precede(job, cause);
    keep_words(job, words);
}

void blame_failure(struct world *world, struct cause cause, const Exit *exit)
{
    struct job *job = world->job;
    const LastWords *words = read_evidence(world, &cause, exit);

    if (job->attempt.cause.status != 0 && goes_deeper(job, &cause, words))
        replace_cause(job, cause, words);
    else if (cause_blame(job, cause))
        keep_words(job, words);
    else
        job->attempt.failed += exit != NULL;
}

/* An exception that a running rank has printed may have been handled. So it counts only if it is recent, is
 * no answer to the signal, and the job's cause points to another rank. */
void blame_stopped(struct world *world, const Exit *exit)
{
    struct job *job = world->job;
    const struct cause *cause = &job->attempt.cause;
    const LastWords *words = exit->last_words;
    msec_t written = error_time(world, exit->rank, words);

    if (exit->stopped)
        idset_add(&job->attempt.blame.answered, world->ranks[exit->rank].node);
    if (cause->kind == CAUSE__KIND__HANG && world_is_cause(world, exit->rank))
        job->attempt.stopped--; /* it is not one of "the other ranks" */
    if (!words || !*words->exception || (written && cause->at - written >= RECENT_MS))
        return;
    if (world_is_cause(world, exit->rank) && cause->kind == CAUSE__KIND__ABORT) {
        keep_words(job, words);
    } else if (exit->stopped && written && written <= job->attempt.blame.stopped_at &&
               words->symptom < cause->symptom) {
        struct cause raised = cause_of_rank(world, exit->rank, CAUSE__KIND__EXIT, 1,
                                            xstrdup("raised an exception, and had not exited yet"));

        raised.at = raised.error_at = written;
        raised.symptom = words->symptom;
        replace_cause(job, raised, words);
        job->attempt.stopped -= !world->ranks[exit->rank].aborted;
    }
}

/* A host that never answers the signal to stop was most likely gone before the failure. */
bool blame_falls_on_host(const struct job *job, uint32_t node)
{
    const struct attempt *attempt = &job->attempt;

    if (attempt->cause.may_follow || attempt->cause.symptom)
        return true;
    return may_be_reaction(&attempt->cause) && attempt->cause.node != node && attempt->stop != STOP_NONE &&
           !job->spec->keep_going && !idset_has(&attempt->blame.answered, node);
}

static msec_t run_time(const struct job *job)
{
    return job->attempt.cause.at - job->submitted - job->queue_time;
}

static bool wants_stacks(const struct job *job)
{
    return is_time_out(job->attempt.cause.symptom) && run_time(job) >= A_WHILE_MS;
}

/* Whether a rank is still running that wrote an error just before the cause showed. */
static bool is_another_failing(const struct job *job)
{
    msec_t shown = onset(&job->attempt.cause);

    VEC_EACH (world, &job->attempt.live)
        for (uint32_t number = 0; number < (*world)->wire->size; number++) {
            const struct rank *rank = &(*world)->ranks[number];
            msec_t written = rank_details(rank)->errors.error_at;

            if (rank_is_live(rank) && written && written <= shown && shown - written < FRESH_MS &&
                written != rank_details(rank)->errors.symptom_at)
                return true;
        }
    return false;
}

/* How long the job is worth holding for the cause that it has now. A large program is slow to exit, and has
 * usually run for long. */
static msec_t hold_time(const struct job *job)
{
    const struct cause *cause = &job->attempt.cause;

    if (is_time_out(cause->symptom))
        return wants_stacks(job) ? TIME_OUT_HOLD_MS : 0;
    if (!may_be_reaction(cause) || cause->kind == CAUSE__KIND__ABORT)
        return 0;
    if (cause->symptom)
        return msec_min(msec_max(run_time(job), MIN_HOLD_MS), MAX_HOLD_MS);
    if (cause->status == STATUS_SIGNAL + SIGABRT)
        return 0; /* a failed assertion, as a rule */
    return is_another_failing(job) ? FRESH_HOLD_MS : 0;
}

void blame_stop(struct job *job)
{
    struct attempt *attempt = &job->attempt;

    if (attempt->stop == STOP_NONE && hold_time(job)) {
        attempt->blame.step = BLAME_HOLDING;
        stop_after(job, MAX_HOLD_MS + STACKS_TIMEOUT_MS);
    } else if (attempt->stop != STOP_DUE ||
               (attempt->blame.step != BLAME_HOLDING && attempt->blame.step != BLAME_TAKING_STACKS)) {
        stop_now(job);
    }
}

static struct world *world_of_cause(const struct job *job)
{
    VEC_EACH (world, &job->attempt.live)
        if ((*world)->ordinal == job->attempt.cause.ordinal)
            return *world;
    return job->attempt.cause.ordinal == 1 ? world_first(job) : NULL;
}

/* If all other ranks have given up waiting, the one that runs on without a word is what they waited for. */
static void blame_the_silent_rank(struct job *job)
{
    const struct cause *cause = &job->attempt.cause;
    struct world *world = world_of_cause(job);
    struct idset silent = {0};

    for (uint32_t number = 0; world && number < world->wire->size; number++) {
        const struct rank *rank = &world->ranks[number];
        bool gave_up = rank_details(rank)->errors.symptom &&
                       onset(cause) - rank_details(rank)->errors.symptom_at < FRESH_MS;

        if (rank_is_live(rank) && !gave_up && !rank->aborted)
            idset_add(&silent, number);
    }
    if (idset_count(&silent) == 1) {
        struct cause hang = cause_of_rank(world, idset_next(&silent, 0), CAUSE__KIND__HANG, cause->status,
                                          xstrdup("hangs: the others timed out waiting for it"));

        hang.at = cause->at;
        hang.may_follow = true; /* its host may turn out to be lost */
        replace_cause(job, hang, NULL);
    }
    idset_clear(&silent);
}

/* If all other ranks have failed for want of a peer, the one that has ended well did so too early. */
static void blame_the_rank_that_left(struct job *job)
{
    const struct cause *cause = &job->attempt.cause;
    struct world *world = world_of_cause(job);
    struct idset left = {0};

    for (uint32_t number = 0; world && number < world->wire->size; number++)
        if (world->ranks[number].state == RANK_STATUS__STATE__EXITED && !world->ranks[number].code)
            idset_add(&left, number);
    if (idset_count(&left) == 1)
        replace_cause(job,
                      cause_of_rank(world, idset_next(&left, 0), CAUSE__KIND__NO_FINALIZE, cause->status,
                                    xstrdup("exited with status 0, while other ranks still needed it")),
                      NULL);
    idset_clear(&left);
}

void blame_advance(struct job *job)
{
    struct attempt *attempt = &job->attempt;

    if (attempt->blame.step != BLAME_HOLDING)
        return;
    bool held = attempt->stop == STOP_DUE && attempt->running;
    if (held && !head_due(job->head, attempt->cause.at + hold_time(job)))
        return;
    attempt->blame.step = held && wants_stacks(job) ? BLAME_TAKING_STACKS : BLAME_OVER;
    if (attempt->blame.step == BLAME_TAKING_STACKS) {
        if (attempt->cause.symptom == SYMPTOM__PEER_TIMED_OUT)
            blame_the_silent_rank(job);
        control_requests_take_last_stacks(job);
    } else if (held) {
        stop_now(job);
    } else if (attempt->stop == STOP_DUE && attempt->cause.symptom == SYMPTOM__PEER_LOST) {
        blame_the_rank_that_left(job);
    }
}

bool blame_is_in_doubt(const struct job *job)
{
    const struct attempt *attempt = &job->attempt;

    if (attempt->blame.step == BLAME_HOLDING)
        return true;
    if (!attempt->cause.symptom || attempt->cause.kind == CAUSE__KIND__ABORT)
        return false;
    return attempt->stop != STOP_NONE || !head_due(job->head, attempt->cause.at + DOUBT_MS);
}

void blame_explain(const struct job *job, struct buf *text)
{
    Symptom symptom = job->attempt.cause.symptom;

    if (job->attempt.blame.step == BLAME_TAKING_STACKS && is_time_out(symptom))
        buf_puts(text,
                 "\nit timed out; if it waited for another rank, that one hangs in one of these places:");
    else if (symptom == SYMPTOM__PEER_LOST)
        buf_puts(text,
                 "\nit lost its connection to another rank; did one end too early, or the network fail?");
}
