#include "head/core/hangs.h"

#include "head/core/control_requests.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/odd_rank.h"
#include "head/core/status.h"
#include "head/core/timeline.h"
#include "head/core/world.h"
#include "lib/base/words.h"

enum {
    STOPPED_NOTICE_MS = 2000, /* so that ranks which are stopped together are named together */
    EXCEPTION_NOTICE_MS = 10000,
    COLLECTIVE_NOTICE_MS = 60000,
    STACKS_TIMEOUT_MS = 20000,
};

enum sign_kind {
    SIGN_STOPPED,
    SIGN_EXCEPTION,
    SIGN_WAITING,
    SIGN_KINDS,
};

struct host_signs {
    Signs *signs;
    msec_t since[SIGN_KINDS]; /* from when on some rank there has shown it; or MSEC_NEVER */
};

/* The live ranks of one world that show a sign. */
struct finding {
    struct world *world; /* NULL: none does */
    struct idset ranks;
    const char *exception; /* of the lowest of them */
    msec_t since;
};

static void host_signs_free(void *host)
{
    if (host)
        wire_free(((struct host_signs *)host)->signs);
    free(host);
}

void hangs_clear(struct hangs *hangs)
{
    map_clear(&hangs->signs, host_signs_free);
    idset_clear(&hangs->quiet);
}

static bool shows(const Signs__Rank *sign, enum sign_kind kind)
{
    return kind == SIGN_STOPPED ? sign->stopped : kind == SIGN_WAITING ? sign->waiting : *sign->exception;
}

static bool any_shows(const Signs *signs, enum sign_kind kind)
{
    for (size_t i = 0; i < signs->n_ranks; i++)
        if (shows(signs->ranks[i], kind))
            return true;
    return false;
}

void hangs_receive(struct head *head, uint32_t node, const Signs *signs)
{
    struct job *job = map_get(&head->jobs, signs->job);

    if (!job || job->phase != PHASE_RUNNING)
        return;
    struct hangs *hangs = &job->attempt.hangs;
    struct host_signs *old = map_remove(&hangs->signs, node);

    if (signs->n_ranks) {
        struct host_signs host = {.signs = wire_copy(signs)};

        for (enum sign_kind kind = 0; kind < SIGN_KINDS; kind++)
            host.since[kind] = any_shows(signs, kind)
                                   ? msec_min(old ? old->since[kind] : MSEC_NEVER, head->now)
                                   : MSEC_NEVER;
        map_put(&hangs->signs, node, xmemdup(&host, sizeof host));
    }
    host_signs_free(old);
    if (signs->quiet)
        idset_add(&hangs->quiet, node);
    else
        idset_remove(&hangs->quiet, node);
    hangs->changed = true;
    job_touch(job);
}

static struct world *world_of_live_rank(const struct job *job, const Signs__Rank *sign)
{
    struct world *world = map_get(&job->head->worlds, sign->world);

    return world && world->job == job && sign->rank < world->wire->size &&
                   rank_is_live(&world->ranks[sign->rank])
               ? world
               : NULL;
}

/* The caller clears `ranks`. */
static struct finding find(const struct job *job, enum sign_kind kind)
{
    struct finding found = {.since = MSEC_NEVER};

    MAP_EACH (entry, &job->attempt.hangs.signs) {
        const struct host_signs *host = entry->value;

        for (size_t i = 0; i < host->signs->n_ranks && !job->head->hosts.items[entry->id].silent; i++) {
            const Signs__Rank *sign = host->signs->ranks[i];
            struct world *world = shows(sign, kind) ? world_of_live_rank(job, sign) : NULL;

            if (!world || (found.world && world != found.world))
                continue;
            if (sign->rank < idset_next(&found.ranks, 0))
                found.exception = sign->exception;
            found.world = world;
            found.since = msec_min(found.since, host->since[kind]);
            idset_add(&found.ranks, sign->rank);
        }
    }
    /* If all have failed, they will soon be through MPI_Finalize, and nobody waits. */
    if (kind == SIGN_EXCEPTION && idset_count(&found.ranks) == job->attempt.running)
        found.world = NULL;
    return found;
}

static char *name_finding(const struct finding *found)
{
    return idset_count(&found->ranks) == 1 ? world_name_rank(found->world, idset_next(&found->ranks, 0))
                                           : world_locate_ranks(found->world, &found->ranks);
}

/* What follows the ranks' names in a sentence. */
static char *word_finding(const struct finding *found, enum sign_kind kind)
{
    bool one = idset_count(&found->ranks) == 1;

    if (kind == SIGN_STOPPED)
        return xasprintf("%s stopped by a signal", one ? "is" : "are");
    return xasprintf("%s in MPI_Finalize after an exception: %s", one ? "sits" : "sit", found->exception);
}

/* Gives the surest sign that points to some ranks, and words it. The caller clears `ranks`. */
static char *find_culprits(const struct job *job, struct finding *found)
{
    for (enum sign_kind kind = SIGN_STOPPED; kind <= SIGN_EXCEPTION && !job->paused; kind++) {
        *found = find(job, kind);
        if (found->world)
            return word_finding(found, kind);
        idset_clear(&found->ranks);
    }
    *found = (struct finding){0};
    return NULL;
}

char *hangs_describe_wait(const struct job *job)
{
    struct finding found;
    char *what = find_culprits(job, &found);

    if (!what)
        return NULL;
    char *who = name_finding(&found), *text = xasprintf("%s, which %s", who, what);
    idset_clear(&found.ranks);
    free(who);
    free(what);
    return text;
}

static void tell_of_ranks(struct job *job, const struct finding *found, enum sign_kind kind)
{
    char *who = name_finding(found), *what = word_finding(found, kind);

    if (kind == SIGN_STOPPED)
        timeline_say(job, "hang", "%s %s\n'tutti kill --signal CONT %s' continues it", who, what, job->label);
    else
        timeline_say(
            job, "hang",
            "%s %s\nthe other ranks run on, and may wait for ever; under 'python -m mpi4py SCRIPT' an "
            "exception ends the job",
            who, what);
    free(who);
    free(what);
}

static void tell_of_collective(struct job *job, const struct finding *found)
{
    for (uint32_t rank = 0; rank < found->world->wire->size; rank++)
        found->world->ranks[rank].waiting = idset_has(&found->ranks, rank);
    JobStatus *status = status_of_job(job, STATUS_FULL);

    timeline_say(job, "hang",
                 "a collective has been open for %s%s%s\n'tutti ps --stacks %s' shows where each rank is",
                 words_time(COLLECTIVE_NOTICE_MS).text, *status->waits_for ? "; the job waits for " : "",
                 status->waits_for, job->label);
    wire_free(status);
}

/* Returns whether it has told the user. */
static bool tell_if_due(struct job *job, enum sign_kind kind, msec_t delay)
{
    struct hangs *hangs = &job->attempt.hangs;
    struct finding found = find(job, kind);
    bool due = found.world && head_due(job->head, found.since + delay);

    if (due && kind == SIGN_WAITING)
        tell_of_collective(job, &found);
    else if (due)
        tell_of_ranks(job, &found, kind);
    else if (found.world)
        hangs->deadline = msec_min(hangs->deadline, msec_max(found.since + delay, job->head->awake));
    idset_clear(&found.ranks);
    return due;
}

/* Thousands of hosts may report at once, so their signs are gone through only once in a while. */
static void tell_of_signs(struct job *job)
{
    struct hangs *hangs = &job->attempt.hangs;

    if (hangs->signs.count == 0) {
        hangs->deadline = MSEC_NEVER;
        return;
    }
    if (hangs->changed)
        hangs->deadline = msec_min(hangs->deadline, job->head->now + STOPPED_NOTICE_MS);
    hangs->changed = false;
    if (!head_due(job->head, hangs->deadline))
        return;
    hangs->deadline = MSEC_NEVER;
    hangs->told_stopped = hangs->told_stopped || tell_if_due(job, SIGN_STOPPED, STOPPED_NOTICE_MS);
    hangs->told_exception = hangs->told_exception || tell_if_due(job, SIGN_EXCEPTION, EXCEPTION_NOTICE_MS);
    /* A rank that has failed explains the collective that it waits in. */
    hangs->told_collective = hangs->told_collective || hangs->told_exception ||
                             tell_if_due(job, SIGN_WAITING, COLLECTIVE_NOTICE_MS);
}

/* A silent host has a time-out of its own, and the others may just be waiting for it. */
static bool is_held(const struct job *job)
{
    VEC_EACH (world, &job->attempt.live)
        IDSET_EACH (node, &(*world)->undrained)
            if (job->head->hosts.items[node].silent)
                return true;
    return job->paused;
}

static bool all_are_quiet(const struct job *job)
{
    VEC_EACH (world, &job->attempt.live)
        IDSET_EACH (node, &(*world)->undrained)
            if (!idset_has(&job->attempt.hangs.quiet, node))
                return false;
    return true;
}

/* Each node times its own ranks. The head adds what a node cannot know: that a rank has ended elsewhere,
 * which is progress, and that the job is held up. */
static bool has_stalled(struct job *job)
{
    struct hangs *hangs = &job->attempt.hangs;
    msec_t timeout = (msec_t)job->spec->stall_timeout_ms;

    if (hangs->running != job->attempt.running)
        hangs->progress = job->head->now;
    hangs->running = job->attempt.running;
    if (!timeout || !all_are_quiet(job))
        return false;
    bool held = is_held(job);
    if (held || hangs->held)
        hangs->progress = job->head->now;
    hangs->held = held;
    return head_due(job->head, hangs->progress + timeout);
}

static void end_stalled_job(struct job *job)
{
    char *text =
        xasprintf("the job has stalled: no rank has written output or touched $TUTTI_HEARTBEAT for %s",
                  words_time((msec_t)job->spec->stall_timeout_ms).text);

    if (job->attempt.cause.status != 0) {
        failure_messages_cause(job);
        timeline_say(job, "failure", "%s", text);
    }
    cause_blame(job, cause_plain(job, CAUSE__KIND__STALL, STATUS_TIMEOUT, text));
    job->attempt.hangs.stalled = true;
    stop_after(job, STACKS_TIMEOUT_MS);
    control_requests_take_last_stacks(job);
}

/* The stacks have been shown, and the ranks have just been told to end. */
static void name_odd_rank(struct job *job)
{
    struct cause *cause = &job->attempt.cause;
    struct finding found;
    char *what = find_culprits(job, &found);

    if (!what)
        what = odd_rank_find(job, &found.world, &found.ranks);
    if (!what) {
        timeline_say(job, "hang", "no rank stands out from the others");
        return;
    }
    char *who = name_finding(&found);
    timeline_add(
        job,
        &(struct timeline_event){"hang", .shown = true,
                                 .nodes = IDSET_OF(found.world->ranks[idset_next(&found.ranks, 0)].node),
                                 .ranks = &found.ranks, .ordinal = found.world->ordinal},
        "%s %s", who, what);
    if (cause->kind == CAUSE__KIND__STALL) {
        char *detail = xasprintf("%s; %s %s", cause->detail, who, what);

        free(cause->detail);
        cause->detail = detail;
        cause->ordinal = found.world->ordinal;
        cause->rank = idset_next(&found.ranks, 0);
        cause->node = found.world->ranks[cause->rank].node;
    }
    idset_clear(&found.ranks);
    free(who);
    free(what);
}

void hangs_advance(struct job *job)
{
    struct attempt *attempt = &job->attempt;

    if (attempt->hangs.stalled && attempt->stop > STOP_DUE) {
        const struct world *first = world_first(job);

        attempt->hangs.stalled = false;
        if (!job->interrupt && (attempt->running > 1 || (first && first->wire->size > 1)))
            name_odd_rank(job);
    }
    if (attempt->stop != STOP_NONE || attempt->running == 0)
        return;
    if (has_stalled(job))
        end_stalled_job(job);
    else if (!job->paused)
        tell_of_signs(job);
}
