#include "head/core/detached.h"

#include "head/core/job.h"
#include "head/core/job_hosts.h"
#include "head/core/timeline.h"
#include "head/core/world.h"

void detached_resume(struct job *job, const Resume *resume)
{
    job->restarts = resume->restarts;
    job->free_restarts = resume->free_restarts;
    job->max_per_host = resume->max_per_host;
    for (size_t app = 0; app < job->spec->n_apps && app < resume->n_app_sizes; app++)
        job->spec->apps[app]->count = resume->app_sizes[app];
    job->submitted -= (msec_t)resume->elapsed_ms;
    if (job->deadline != MSEC_NEVER)
        job->deadline -= (msec_t)resume->elapsed_ms;
    timeline_add(job, &(struct timeline_event){"host-lost", .shown = true, .gone = resume->lost_head},
                 "lost the job's head on %s; %s takes over", resume->lost_head, job->head->config.host);
    job_tell_restart(job, false, "");
}

Resume detached_describe_try(const struct world *first)
{
    return (Resume){WIRE(resume),
                    .restarts = first->job->restarts,
                    .free_restarts = first->job->free_restarts,
                    .hosts = idset_count(&first->nodes),
                    .elapsed_ms = first->job->head->now - first->job->submitted,
                    .n_app_sizes = first->wire->n_app_sizes,
                    .app_sizes = first->wire->app_sizes,
                    .max_per_host = job_hosts_limit(first->job, first)};
}

/* A job that goes on without some of its ranks has started too. */
static bool has_started(const struct world *first)
{
    for (const struct rank *rank = first->ranks; rank < first->ranks + first->wire->size; rank++)
        if (!rank->pid && (rank_is_live(rank) || first->job->attempt.stop != STOP_NONE))
            return false;
    return true;
}

void detached_advance(struct job *job)
{
    const struct world *first = job->submit->detached && !job->told_running ? world_first(job) : NULL;

    if (!first || !idset_is_empty(&first->unstarted) || !has_started(first))
        return;
    job->told_running = true;
    head_to_client(job->head, job->client, &(Running){WIRE(running), .job = job->id}.base);
}

void detached_killed(struct job *job, int signo)
{
    if (job->submit->detached)
        head_to_client(job->head, job->client, &(Interrupted){WIRE(interrupted), .signal = signo}.base);
}
