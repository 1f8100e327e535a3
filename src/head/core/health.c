#include "head/core/health.h"

#include "head/core/exit_policy.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/scheduler.h"
#include "head/core/timeline.h"
#include "lib/base/strv.h"
#include "lib/placement/policy.h"

enum {
    ANSWER_MARGIN_MS = 15000 /* beyond the check's time limit, in which its node kills what it has started */
};

/* Spares are checked with the rest, so that one can step in at once. A silent one is not waited for. */
static void find_unchecked(const struct job *job, const struct placed *placed, struct idset *nodes)
{
    for (uint32_t rank = 0; rank < placed->size; rank++)
        idset_add(nodes, placed->host_of[rank]);
    IDSET_EACH (node, &job->nodes)
        if (job->owns_hosts && health_is_unknown(job) && !job->head->hosts.items[node].silent)
            idset_add(nodes, node);
    IDSET_EACH (node, &job->attempt.health.passed)
        idset_remove(nodes, node);
}

static void begin_round(struct job *job, const struct placed *placed)
{
    struct head *head = job->head;
    struct health *health = &job->attempt.health;
    char *names = hosts_names(head, &health->awaited);

    for (uint32_t app = 0, rank = 0; app < job->spec->n_apps; app++) {
        const Placement *policy = policy_of_app(job->spec, app);

        for (uint32_t end = rank + placed->app_sizes[app]; rank < end; rank++)
            for (uint32_t slot = scheduler_rank_slots(job, policy, placed->host_of[rank]); slot--;)
                scheduler_hold_slot(job, placed->host_of[rank]);
    }
    if (job->owns_hosts && !head->joining)
        job_hosts_keep_size(job, placed);
    idset_add_all(&job->nodes, &health->awaited);
    head_to_nodes(head, &health->awaited,
                  &(Check){WIRE(check), .job = job->id, .spec = job->spec, .job_id = job->label,
                           .restart_count = timeline_try(job) - 1}
                       .base);
    timeline_add(job, &(struct timeline_event){"health-check", .nodes = &health->awaited},
                 "checking the health of %s", names);
    health->deadline = head->now + (msec_t)head->config.pool->start_timeout_ms + ANSWER_MARGIN_MS;
    head->reschedule = true; /* jobs behind this one need not wait for it */
    job_touch(job);
    free(names);
}

enum place_result health_review(struct job *job, enum place_result result, const struct placed *placed)
{
    struct health *health = &job->attempt.health;

    if (!*job->spec->health_check)
        return result;
    scheduler_release_slots(job);
    if (result != PLACE_DONE) {
        idset_clear(&health->passed); /* the job may now wait in the queue for hours */
        return result;
    }
    find_unchecked(job, placed, &health->awaited);
    if (idset_is_empty(&health->awaited))
        return PLACE_DONE;
    begin_round(job, placed);
    return PLACE_LATER;
}

bool health_is_pending(const struct job *job)
{
    return job->attempt.health.deadline != 0;
}

bool health_is_unknown(const struct job *job)
{
    const struct health *health = &job->attempt.health;

    return *job->spec->health_check && idset_is_empty(&health->passed) && idset_is_empty(&health->failed);
}

/* Hosts that fail with the same words share a message. */
static void note_failure(struct health *health, uint32_t node, const char *problem, const char *output)
{
    struct strv lines = {0};

    strv_split(&lines, output, "\r\n");
    char *words = strv_join(lines.items, lines.count, "\n    ");
    char *text = xasprintf("%s%s%s", problem, lines.count > 1 ? ":\n    " : lines.count ? ": " : "", words);

    idset_add(&health->failed, node);
    idset_add(idset_in_map(&health->untold, text), node);
    strv_clear(&lines);
    free(words);
    free(text);
}

void health_receive(struct head *head, uint32_t node, const Checked *checked)
{
    struct job *job = map_get(&head->jobs, checked->job);

    if (!job || checked->restart_count + 1 != timeline_try(job) ||
        !idset_remove(&job->attempt.health.awaited, node))
        return;
    if (*checked->problem)
        note_failure(&job->attempt.health, node, checked->problem, checked->output);
    else
        idset_add(&job->attempt.health.passed, node);
    job_touch(job);
}

static void end_round(struct job *job)
{
    struct health *health = &job->attempt.health;

    head_to_nodes(job->head, &health->awaited, &(Check){WIRE(check), .job = job->id}.base);
    idset_clear(&health->awaited);
    MAP_EACH (entry, &health->untold) {
        char *names = hosts_names(job->head, entry->value);

        timeline_say_of(job, entry->value, "health-failed", "no rank runs on %s, where the health check %s",
                        names, entry->name);
        free(names);
    }
    map_clear(&health->untold, idset_free);
    health->deadline = 0;
    job->queued = job->head->now;
    job->head->reschedule = true;
}

void health_advance(struct job *job)
{
    struct health *health = &job->attempt.health;

    if (job->attempt.stop != STOP_NONE) {
        if (health_is_pending(job))
            end_round(job);
        scheduler_release_slots(job);
    }
    if (!health_is_pending(job) || job->paused)
        return;
    if (head_due(job->head, health->deadline)) {
        IDSET_EACH (node, &health->awaited)
            note_failure(health, node, "has not answered", "");
    } else if (!idset_is_empty(&health->awaited)) {
        return;
    }
    end_round(job);
}

bool health_refuses(struct job *job, const struct error *no_room)
{
    const struct idset *failed = &job->attempt.health.failed;

    if (idset_is_empty(failed))
        return false;
    char *names = hosts_names(job->head, failed);
    char *text = xasprintf("cannot run without %s, which failed the health check: %s", names, no_room->text);

    exit_policy_no_hosts(job, idset_next(failed, 0), text);
    free(names);
    free(text);
    return true;
}

void health_clear(struct health *health)
{
    idset_clear(&health->awaited);
    idset_clear(&health->passed);
    idset_clear(&health->failed);
    map_clear(&health->untold, idset_free);
}
