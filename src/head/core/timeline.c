#include "head/core/timeline.h"

#include "head/core/hosts.h"
#include "head/core/job.h"

enum {
    MAX_EVENTS = 256
}; /* past this the middle goes: the start and the end tell the most */

uint32_t timeline_try(const struct job *job)
{
    return job->restarts + 1;
}

/* It lists `most` hosts and ranks at most. */
static JobEvent *describe(const struct job *job, const struct timeline_event *event, const char *text,
                          size_t most)
{
    const struct cause *cause = event->cause ? event->cause : &(struct cause){.status = -1};
    const struct idset none = {0}, *cause_node = IDSET_OF(cause->node), *cause_rank = IDSET_OF(cause->rank);
    bool has_node = cause->kind != CAUSE__KIND__NONE && cause->node != ID_NONE;
    const struct idset *nodes = event->nodes ? event->nodes : has_node ? cause_node : &none;
    const struct idset *ranks = event->ranks ? event->ranks : cause->ordinal ? cause_rank : &none;
    JobEvent *wire = wire_copy(&(JobEvent){
        WIRE(job_event), .time_ms = job->head->now + job->head->config.wall_offset,
        .kind = (char *)event->kind, .text = (char *)text, .job = job->id, .try_number = timeline_try(job),
        .world = event->ranks ? event->ordinal : cause->ordinal, .cause = cause->kind,
        .status = cause->status, .signal = event->signal, .replaces = (char *)event->replaces});

    if (event->gone)
        WIRE_APPEND(wire, hosts, xstrdup(event->gone));
    for (uint32_t node = idset_next(nodes, 0); node != ID_NONE && wire->n_hosts < most;
         node = idset_next(nodes, node + 1))
        WIRE_APPEND(wire, hosts, xstrdup(hosts_name(job->head, node)));
    for (uint32_t rank = idset_next(ranks, 0); rank != ID_NONE && wire->n_ranks < most;
         rank = idset_next(ranks, rank + 1))
        WIRE_APPEND(wire, ranks, rank);
    return wire;
}

/* Takes `event`. */
static void keep(struct job *job, JobEvent *event)
{
    if (job->events.count == MAX_EVENTS) {
        wire_free(job->events.items[MAX_EVENTS / 2]);
        VEC_REMOVE(&job->events, MAX_EVENTS / 2);
    }
    VEC_PUSH(&job->events, event);
}

static void tell(struct job *job, const msec_t *failed_at, const char *text)
{
    Notice notice = {WIRE(notice), .job = job->id, .text = (char *)text};

    if (failed_at && job->attempt.started && job->attempt.cause.kind != CAUSE__KIND__NOT_STARTED) {
        notice.failed_ms = *failed_at + job->head->config.wall_offset;
        notice.ran_ms = (uint64_t)msec_max(*failed_at - job->submitted - job->queue_time, 0);
    }
    job_to_commands(job, &notice.base);
}

void timeline_add(struct job *job, const struct timeline_event *event, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    keep(job, describe(job, event, text, 1)); /* records go to every host, so they must not list them all */
    if (*job->spec->events && job->accepted) {
        JobEvent *whole = describe(job, event, text, SIZE_MAX);

        head_to_client(job->head, job->client, &whole->base);
        wire_free(whole);
    }
    if (event->shown || job->submit->verbose)
        tell(job, event->failed_at, text);
    free(text);
}

void timeline_accepted(struct job *job)
{
    for (size_t i = 0; *job->spec->events && i < job->events.count; i++)
        head_to_client(job->head, job->client, &job->events.items[i]->base);
}

void timeline_clear(struct job *job)
{
    VEC_EACH (event, &job->events)
        wire_free(*event);
    VEC_CLEAR(&job->events);
}
