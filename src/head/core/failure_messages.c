#include "head/core/failure_messages.h"

#include <signal.h>

#include "head/core/blame.h"
#include "head/core/crash_report.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/timeline.h"
#include "head/core/world.h"
#include "lib/base/strv.h"
#include "lib/base/words.h"

enum {
    CAUSE_DELAY_MS = 500, /* for the ranks' last output, and for a deeper cause to show */
    HOSTS_DELAY_MS = 100, /* hosts that are lost together are named together */
    BURST_MS = 1000,
    BURST_LINES = 4, /* so many losses in a burst get a line each */
};

void failure_messages_add_refusal(struct world *world, uint32_t rank, const Refusal *refusal)
{
    struct attempt *attempt = &world->job->attempt;
    struct refused *group = NULL;

    VEC_EACH (old, &attempt->refused)
        if (old->world == world->wire->id && strcmp(old->refusal->text, refusal->text) == 0)
            group = old;
    if (!group) {
        VEC_PUSH(&attempt->refused,
                 (struct refused){.refusal = wire_copy(refusal), .world = world->wire->id});
        group = &attempt->refused.items[attempt->refused.count - 1];
    }
    idset_add(&group->ranks, rank);
}

static void refused_clear(struct refused *group)
{
    wire_free(group->refusal);
    idset_clear(&group->ranks);
}

/* Words the world's refusals and forgets them. */
static void take_refusals(struct world *world, struct buf *text)
{
    struct attempt *attempt = &world->job->attempt;
    size_t kept = 0;

    VEC_EACH (group, &attempt->refused) {
        if (group->world != world->wire->id) {
            attempt->refused.items[kept++] = *group;
            continue;
        }
        char *ranks = world_locate_ranks(world, &group->ranks);
        bool hinted = strstr(buf_text(text), group->refusal->hint);
        buf_printf(text, "%s%s: %s", text->size ? "\n" : "", ranks, group->refusal->text);
        if (!hinted)
            buf_printf(text, "\n%s", group->refusal->hint);
        free(ranks);
        refused_clear(group);
    }
    attempt->refused.count = kept;
}

void failure_messages_failed_spawn(struct world *world)
{
    struct buf text = {0};

    take_refusals(world, &text);
    if (text.size)
        timeline_say(world->job, "spawn-failed", "cannot spawn %s", text.data);
    buf_clear(&text);
}

static const char *outlook(const struct attempt *attempt)
{
    return attempt->running && attempt->stop == STOP_NONE ? "; the job goes on" : "";
}

void failure_messages_loss(struct world *world, uint32_t rank, const struct cause *cause)
{
    struct job *job = world->job;

    if (job->head->now >= job->attempt.burst_end) {
        failure_messages_losses(world, true);
        job->attempt.burst_end = job->head->now + BURST_MS;
        job->attempt.burst = 0;
    }
    if (job->attempt.burst++ < BURST_LINES)
        timeline_say_failure(job, cause, "rank-lost", "%s%s", cause->detail, outlook(&job->attempt));
    else
        idset_add(idset_in_map(&world->untold_losses, cause->what), rank);
}

void failure_messages_losses(struct world *world, bool now)
{
    struct job *job = world->job;

    if (world->untold_losses.count == 0 || !(now || head_due(job->head, job->attempt.burst_end)))
        return;
    MAP_EACH (loss, &world->untold_losses) {
        char *who = world_locate_ranks(world, loss->value);
        struct idset nodes = {0};

        IDSET_EACH (rank, (struct idset *)loss->value)
            idset_add(&nodes, world->ranks[rank].node);
        timeline_add(job,
                     &(struct timeline_event){"rank-lost", .shown = true, .nodes = &nodes,
                                              .ranks = loss->value, .ordinal = world->ordinal,
                                              .failed_at = &job->head->now},
                     "%s%s %s%s", who, idset_count(loss->value) > 1 ? ": each" : "", loss->name,
                     outlook(&job->attempt));
        idset_clear(&nodes);
        free(who);
    }
    map_clear(&world->untold_losses, idset_free);
}

void failure_messages_add_host(struct job *job, uint32_t node)
{
    if (idset_is_empty(&job->attempt.untold_hosts))
        job->attempt.hosts_deadline = job->head->now + HOSTS_DELAY_MS;
    idset_add(&job->attempt.untold_hosts, node);
}

/* The caller is to tell of them, and gets them in `nodes`. */
static void word_hosts(struct job *job, struct buf *text, struct idset *nodes)
{
    *nodes = job->attempt.untold_hosts;
    job->attempt.untold_hosts = (struct idset){0};
    hosts_explain(job->head, nodes, "lost", text);
}

static void add_ranks_on(const struct world *world, const struct idset *nodes, struct buf *names)
{
    struct idset ranks = {0};

    for (uint32_t rank = 0; rank < world->wire->size; rank++)
        if (world->ranks[rank].state == RANK_STATUS__STATE__UNKNOWN &&
            idset_has(nodes, world->ranks[rank].node))
            idset_add(&ranks, rank);
    if (idset_is_empty(&ranks))
        return;
    char *name = world_name_ranks(world, &ranks);
    buf_printf(names, "%s%s", names->size ? " and " : " without ", name);
    free(name);
    idset_clear(&ranks);
}

void failure_messages_hosts(struct job *job)
{
    struct buf text = {0}, names = {0};
    struct idset nodes;

    if (idset_is_empty(&job->attempt.untold_hosts))
        return;
    VEC_EACH (world, &job->attempt.live)
        add_ranks_on(*world, &job->attempt.untold_hosts, &names);
    VEC_EACH (world, &job->attempt.past)
        add_ranks_on(*world, &job->attempt.untold_hosts, &names);
    word_hosts(job, &text, &nodes);
    if (*outlook(&job->attempt))
        buf_printf(&text, "%s%s", outlook(&job->attempt), buf_text(&names));
    timeline_add(
        job,
        &(struct timeline_event){"host-lost", .shown = true, .nodes = &nodes, .failed_at = &job->head->now},
        "%s", text.data);
    idset_clear(&nodes);
    buf_clear(&text);
    buf_clear(&names);
}

static void word_interrupt(const struct job *job, struct buf *text)
{
    const struct attempt *attempt = &job->attempt;

    if (attempt->running == 0 || attempt->stop != STOP_TERM)
        return;
    buf_printf(text, "; waiting for %u rank%s to end", attempt->running, plural(attempt->running));
    if (attempt->stop_deadline != MSEC_NEVER)
        buf_printf(text, ", for up to %s", words_time(attempt->stop_deadline - job->interrupted_at).text);
    if (job->interrupt == SIGINT)
        buf_puts(text, " (Ctrl-C again kills at once)");
}

/* A user who pipes the output into `head` needs no message. What befalls a whole batch is told by the batch,
 * once. */
static bool is_worth_telling(const struct job *job)
{
    const struct cause *cause = &job->attempt.cause;

    if (cause->kind == CAUSE__KIND__OUTPUT)
        return cause->status != STATUS_SIGNAL + SIGPIPE;
    if (*job->spec->task && cause->kind == CAUSE__KIND__NOT_STARTED && cause->status == STATUS_USAGE &&
        !job->attempt.ordinals)
        return false; /* the task does not fit, and only the batch knows whether its others can */
    if (!job->submit->minor)
        return true;
    if (cause->kind == CAUSE__KIND__INTERRUPTED)
        return job->attempt.running > 0;
    return job->attempt.ordinals || hosts_slots(job->head);
}

void failure_messages_cause(struct job *job)
{
    struct attempt *attempt = &job->attempt;
    struct cause *cause = &attempt->cause;
    struct buf text = {0};
    struct idset lost = {0};

    if (attempt->announced || cause->kind == CAUSE__KIND__NONE)
        return;
    attempt->announced = true;
    if (cause->kind == CAUSE__KIND__NOT_STARTED && cause->ordinal)
        take_refusals(world_first(job), &text);
    else if (cause->kind == CAUSE__KIND__HOST_LOST && (!job->spec->recoverable || !attempt->started))
        word_hosts(job, &text, &lost);
    if (text.size) {
        free(cause->detail);
        cause->detail = buf_take(&text);
    }
    buf_printf(&text, "%s%s", attempt->corrected || attempt->consequence ? "first cause: " : "",
               cause->detail);
    crash_report_add_details(job, cause, &text);
    if (cause->kind == CAUSE__KIND__INTERRUPTED)
        word_interrupt(job, &text);
    if (attempt->consequence)
        buf_printf(&text, "\nas a consequence, %s", attempt->consequence);
    if (cause->hint)
        buf_printf(&text, "\n%s", cause->hint);
    blame_explain(job, &text);
    timeline_add(job,
                 &(struct timeline_event){"failure", .shown = is_worth_telling(job),
                                          .nodes = idset_is_empty(&lost) ? NULL : &lost, .cause = cause,
                                          .failed_at = &cause->at},
                 "%s", text.data);
    idset_clear(&lost);
    buf_clear(&text);
}

void failure_messages_advance(struct job *job)
{
    struct attempt *attempt = &job->attempt;
    bool pending = attempt->cause.kind != CAUSE__KIND__NONE && !attempt->announced;
    bool follows_loss = attempt->cause.kind == CAUSE__KIND__ABORT && attempt->first_loss.status;

    if (pending && !follows_loss && !blame_is_in_doubt(job) &&
        head_due(job->head, attempt->cause.at + CAUSE_DELAY_MS) &&
        (attempt->stop != STOP_DUE || attempt->cause.kind != CAUSE__KIND__NOT_STARTED))
        failure_messages_cause(job);
    else if (!pending && !idset_is_empty(&attempt->untold_hosts) &&
             head_due(job->head, attempt->hosts_deadline))
        failure_messages_hosts(job);
}

/* The other ranks' errors have pushed it off the screen. */
static void repeat_exception(struct job *job)
{
    const LastWords *words = blame_exception(job);
    struct strv lines = {0};

    if (!words || job->attempt.started == 1)
        return;
    strv_split(&lines, *words->traceback ? words->traceback : words->exception, "\n");
    char *text = strv_join(lines.items, lines.count, "\n    ");
    timeline_add(job, &(struct timeline_event){"exception", .shown = true, .cause = &job->attempt.cause},
                 "the exception in rank %u:\n    %s", job->attempt.cause.rank, text);
    strv_clear(&lines);
    free(text);
}

void failure_messages_end(struct job *job)
{
    const struct attempt *attempt = &job->attempt;
    bool of_a_rank = (attempt->cause.ordinal && attempt->cause.kind != CAUSE__KIND__STALL) ||
                     (attempt->cause.kind == CAUSE__KIND__HOST_LOST && attempt->stopped < attempt->started);
    unsigned long long failed = attempt->failed, stopped = attempt->stopped;
    struct buf text = {0};

    if (job->spec->recoverable && attempt->started)
        failure_messages_hosts(job);
    failure_messages_cause(job);
    failure_messages_hosts(job);
    if (failed)
        buf_printf(&text, "%llu more rank%s failed after that%s", failed, plural(failed),
                   stopped ? "; " : "");
    if (stopped == 1 && of_a_rank)
        buf_puts(&text, "stopped the other rank");
    else if (stopped)
        buf_printf(&text, "stopped %s%llu rank%s", of_a_rank ? "the other " : "", stopped, plural(stopped));
    if (text.size && (attempt->cause.kind == CAUSE__KIND__OUTPUT || job->submit->minor))
        timeline_note(job, "stop", "%s", text.data);
    else if (text.size)
        timeline_say(job, "stop", "%s", text.data);
    repeat_exception(job);
    buf_clear(&text);
}

void failure_messages_clear(struct attempt *attempt)
{
    VEC_EACH (group, &attempt->refused)
        refused_clear(group);
    VEC_CLEAR(&attempt->refused);
    idset_clear(&attempt->untold_hosts);
    free(attempt->consequence);
    blame_clear(&attempt->blame);
}
