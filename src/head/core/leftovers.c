#include "head/core/leftovers.h"

#include <stdlib.h>

#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/stop.h"
#include "head/core/timeline.h"
#include "lib/base/words.h"

enum {
    NEWS_BATCH_MS = 300, /* hosts with the same news are named together */
    MAX_LINES = 8,       /* for one kind of news at a time */
};

void linger_news(struct head *head, uint32_t node, const Leftovers *news)
{
    struct job *job = map_get(&head->jobs, news->job);

    if (!job || job->phase != PHASE_RUNNING || news->news >= COUNT_OF(job->attempt.linger.untold))
        return;
    struct linger *linger = &job->attempt.linger;
    if (news->news == LEFTOVERS__NEWS__PRESENT) {
        idset_add(&linger->nodes, node);
        idset_remove(&linger->told_nodes, node);
    }
    linger->working |= news->news == LEFTOVERS__NEWS__WORKING;
    for (size_t i = 0; i < news->n_commands; i++)
        idset_add(idset_in_map(&linger->untold[news->news], news->commands[i]), node);
    if (news->n_commands && !linger->tell_at)
        linger->tell_at = head->now + NEWS_BATCH_MS;
    job_touch(job);
}

static void tell_one(struct job *job, Leftovers__News news, const char *command, const char *hosts)
{
    if (news == LEFTOVERS__NEWS__WORKING)
        timeline_say(job, "leftover",
                     "waiting for %s on %s, which a rank left running and which still works, for up to %s "
                     "(--linger sets how long)",
                     command, hosts, words_time((msec_t)job->spec->linger_ms).text);
    else if (news == LEFTOVERS__NEWS__SHARED)
        timeline_say(job, "leftover",
                     "left %s running on %s: a rank started it, but processes outside the job use it",
                     command, hosts);
    else if (news == LEFTOVERS__NEWS__UNKILLABLE)
        timeline_say(job, "leftover", "cannot kill %s on %s, which a rank left running", command, hosts);
    else
        timeline_say(job, "leftover", "%s %s on %s, which a rank left running",
                     news == LEFTOVERS__NEWS__STOPPED ? "stopped" : "killed", command, hosts);
}

void linger_conclude(struct job *job)
{
    struct linger *linger = &job->attempt.linger;

    for (size_t news = 0; news < COUNT_OF(linger->untold); news++) {
        size_t lines = 0;

        MAP_EACH (entry, &linger->untold[news]) {
            char *hosts = hosts_names(job->head, entry->value);

            if (lines++ < MAX_LINES)
                tell_one(job, news, entry->name, hosts);
            free(hosts);
        }
        if (lines > MAX_LINES)
            timeline_say(job, "leftover", "and the same for %zu more", lines - MAX_LINES);
        map_clear(&linger->untold[news], idset_free);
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

void linger_advance(struct job *job)
{
    if (job->attempt.linger.tell_at && head_due(job->head, job->attempt.linger.tell_at))
        linger_conclude(job);
    if (job->attempt.running == 0 && job->attempt.spawns.count == 0)
        send_times(job);
}

void linger_clear(struct linger *linger)
{
    idset_clear(&linger->nodes);
    idset_clear(&linger->told_nodes);
    for (size_t news = 0; news < COUNT_OF(linger->untold); news++)
        map_clear(&linger->untold[news], idset_free);
}
