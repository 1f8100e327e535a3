#include "head/core/leaving.h"

#include <signal.h>

#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/timeline.h"
#include "head/core/world.h"

enum {
    MAX_NAMED = 4 /* of hosts that leave together, as all do when a job is deleted */
};

static bool runs_on(const struct job *job, uint32_t node)
{
    VEC_EACH (world, &job->attempt.live)
        if (idset_has(&(*world)->undrained, node))
            return true;
    return false;
}

static void signal_host(const struct job *job, uint32_t node, int signo)
{
    head_to_node(job->head, node, &(Signal){WIRE(signal), .job = job->id, .signal = signo}.base);
}

/* A checkpoint takes all ranks, so all are told, unless the job can do without the host's. */
static void tell_job(struct job *job, uint32_t node)
{
    struct head *head = job->head;
    struct pool_host *host = &head->hosts.items[node];
    bool takes_head = head->joining && node == 0;
    bool runs = (takes_head || runs_on(job, node)) && job->attempt.running && !job->interrupt;
    bool must_stop = runs && (takes_head || !job->spec->recoverable);
    struct cause cause = cause_plain(job, CAUSE__KIND__HOST_LOST, STATUS_TUTTI,
                                     xasprintf("%s is leaving: %s", host->spec->name, host->leaves_for));

    cause.node = node;
    if (must_stop && !job->attempt.cause.status) {
        cause_blame(job, cause);
        failure_messages_cause(job);
        stop_gently(job);
        return;
    }
    if (!job->interrupt && (runs || job->owns_hosts))
        timeline_add(job,
                     &(struct timeline_event){"host-lost", .nodes = IDSET_OF(node),
                                              .shown = idset_count(&head->leaving) <= MAX_NAMED},
                     "%s", cause.detail);
    free(cause.detail);
    if (runs && !must_stop) {
        signal_host(job, node, SIGTERM);
        host->leave_by = msec_min(host->leave_by, head->now + stop_gentle_grace(job));
    }
}

void leaving_begin(struct head *head, uint32_t node, const char *why)
{
    if (!hosts_is_present(head, node) || idset_has(&head->leaving, node))
        return;
    hosts_drain(head, node);
    idset_add(&head->leaving, node);
    head->hosts.items[node].leaves_for = xstrdup(why);
    head->hosts.items[node].leave_by = MSEC_NEVER;
    MAP_EACH (entry, &head->jobs)
        tell_job(entry->value, node);
}

void leaving_now(struct head *head, uint32_t node, const char *why)
{
    if (!hosts_is_present(head, node))
        return;
    idset_add(&head->leaving, node);
    hosts_host_event(head, node, HOST_LOST, why, "");
    head->ops.dismiss(head->ctx, node);
}

void leaving_advance(struct head *head)
{
    IDSET_EACH (node, &head->leaving) {
        struct pool_host *host = &head->hosts.items[node];
        bool overdue = head_due(head, host->leave_by), busy = false;

        MAP_EACH (entry, &head->jobs) {
            const struct job *job = entry->value;

            busy |= runs_on(job, node);
            if (overdue && job->spec->recoverable)
                signal_host(job, node, SIGKILL);
        }
        if (overdue)
            host->leave_by = MSEC_NEVER;
        if (!busy)
            leaving_now(head, node, host->leaves_for);
    }
}
