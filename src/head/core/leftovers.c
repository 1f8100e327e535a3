#include "head/core/leftovers.h"

#include <stdlib.h>

#include "head/core/cause.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/stop.h"
#include "head/core/timeline.h"
#include "lib/base/words.h"

enum {
    NOTICE_BATCH_MS = 300, /* hosts with the same report are named together */
    MAX_LINES = 8,         /* for one kind of report at a time */
};

/* Had the job not been told to end, they might have finished, so it is no success. */
static void blame_for_cut(struct job *job)
{
    if (job->attempt.cause.kind != CAUSE__KIND__NONE)
        return;
    if (job->timed_out)
        cause_blame(job, cause_plain(job, CAUSE__KIND__TIMEOUT, STATUS_TIMEOUT,
                                     xasprintf("the time limit of %s is up",
                                               words_time((msec_t)job->spec->timeout_ms).text)));
    else if (job->interrupt)
        cause_blame(job, cause_plain(job, CAUSE__KIND__INTERRUPTED, STATUS_SIGNAL + job->interrupt,
                                     xasprintf("interrupted by %s", words_signal(job->interrupt).text)));
}

void job_leftovers_receive(struct head *head, uint32_t node, const Leftovers *report)
{
    struct job *job = map_get(&head->jobs, report->job);

    if (!job || job->phase != PHASE_RUNNING || report->news >= COUNT_OF(job->attempt.linger.untold))
        return;
    struct linger *linger = &job->attempt.linger;
    if (report->news == LEFTOVERS__NEWS__PRESENT) {
        idset_add(&linger->nodes, node);
        idset_remove(&linger->told_nodes, node);
    }
    if (report->news == LEFTOVERS__NEWS__STOPPED || report->news == LEFTOVERS__NEWS__KILLED)
        blame_for_cut(job);
    linger->working |= report->news == LEFTOVERS__NEWS__WORKING;
    for (size_t i = 0; i < report->n_commands; i++)
        idset_add(idset_in_map(&linger->untold[report->news], report->commands[i]), node);
    if (report->n_commands && !linger->tell_at)
        linger->tell_at = head->now + NOTICE_BATCH_MS;
    job_touch(job);
}

static void tell_one(struct job *job, Leftovers__News kind, const char *command, const char *hosts)
{
    if (kind == LEFTOVERS__NEWS__WORKING)
        timeline_say(job, "leftover",
                     "waiting for %s on %s, which a rank left running and which still works, for up to %s "
                     "(--linger sets how long)",
                     command, hosts, words_time((msec_t)job->spec->linger_ms).text);
    else if (kind == LEFTOVERS__NEWS__SHARED)
        timeline_say(job, "leftover",
                     "left %s running on %s: a rank started it, but processes outside the job use it",
                     command, hosts);
    else if (kind == LEFTOVERS__NEWS__UNKILLABLE)
        timeline_say(job, "leftover", "cannot kill %s on %s, which a rank left running", command, hosts);
    else
        timeline_say(job, "leftover", "%s %s on %s, which a rank left running",
                     kind == LEFTOVERS__NEWS__STOPPED ? "stopped" : "killed", command, hosts);
}

void job_leftovers_conclude(struct job *job)
{
    struct linger *linger = &job->attempt.linger;

    for (size_t kind = 0; kind < COUNT_OF(linger->untold); kind++) {
        size_t lines = 0;

        MAP_EACH (entry, &linger->untold[kind]) {
            char *hosts = hosts_names(job->head, entry->value);

            if (lines++ < MAX_LINES)
                tell_one(job, kind, entry->name, hosts);
            free(hosts);
        }
        if (lines > MAX_LINES)
            timeline_say(job, "leftover", "and the same for %zu more", lines - MAX_LINES);
        map_clear(&linger->untold[kind], idset_free);
    }
    linger->tell_at = 0;
}

/* A user who interrupts the job, or has set it a time limit, wants it to end. */
static void send_times(struct job *job)
{
    struct linger *linger = &job->attempt.linger;
    Linger times = {WIRE(linger), .job = job->id,
                    .linger_ms = job->interrupt || job->timed_out ? 0 : job->spec->linger_ms,
                    .grace_ms = stop_leftover_grace(job)};
    struct idset untold = {0};

    if (times.linger_ms != linger->told_linger_ms || times.grace_ms != linger->told_grace_ms)
        idset_clear(&linger->told_nodes);
    linger->told_linger_ms = times.linger_ms;
    linger->told_grace_ms = times.grace_ms;
    IDSET_EACH (node, &linger->nodes)
        if (!idset_has(&linger->told_nodes, node))
            idset_add(&untold, node);
    idset_add_all(&linger->told_nodes, &untold);
    head_to_nodes(job->head, &untold, &times.base);
    idset_clear(&untold);
}

void job_leftovers_advance(struct job *job)
{
    if (job->attempt.linger.tell_at && head_due(job->head, job->attempt.linger.tell_at))
        job_leftovers_conclude(job);
    if (job->attempt.running == 0 && job->attempt.spawns.count == 0)
        send_times(job);
}

void job_leftovers_clear(struct linger *linger)
{
    idset_clear(&linger->nodes);
    idset_clear(&linger->told_nodes);
    for (size_t kind = 0; kind < COUNT_OF(linger->untold); kind++)
        map_clear(&linger->untold[kind], idset_free);
}
