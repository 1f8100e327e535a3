#include "head/core/job_hosts.h"

#include "head/core/exit_policy.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/joining.h"
#include "head/core/timeline.h"
#include "head/core/world.h"
#include "lib/placement/policy.h"

void job_hosts_adopt(struct job *job, uint32_t node)
{
    if (idset_has(&job->nodes, node))
        return;
    idset_add(&job->nodes, node);
    VEC_PUSH(&job->hosts, node);
}

void job_hosts_replace(struct job *job, uint32_t node)
{
    for (size_t i = job->spares.count; i--;)
        if (job->spares.items[i] == node)
            VEC_REMOVE(&job->spares, i);
    for (size_t i = 0; job->spares.count && i < job->hosts.count; i++) {
        if (job->hosts.items[i] != node)
            continue;
        job->hosts.items[i] = job->spares.items[0];
        VEC_REMOVE(&job->spares, 0);
        timeline_note(job, "spare", "the spare host %s takes the place of %s",
                      hosts_name(job->head, job->hosts.items[i]), hosts_name(job->head, node));
    }
}

/* Makes the hosts the job's. Spares make up for hosts that did not start. A job that is resumed takes what is
 * left. */
static bool take_hosts(struct job *job)
{
    struct head *head = job->head;
    size_t count = head->hosts.count, spares = job->spec->spares < count ? job->spec->spares : count;
    struct idset missing = {0};

    for (uint32_t node = 0; node < count; node++) {
        if (node < count - spares)
            VEC_PUSH(&job->hosts, node);
        else
            VEC_PUSH(&job->spares, node);
        if (hosts_is_present(head, node))
            idset_add(&job->nodes, node);
        else if (!idset_has(&head->starting, node))
            idset_add(&missing, node);
    }
    bool enough = job->restarts || idset_count(&missing) <= spares;
    struct buf text = {0};
    hosts_explain(head, &missing, job->restarts ? "cannot start again on" : "cannot start on", &text);
    if (!enough)
        exit_policy_no_hosts(job, idset_next(&missing, 0), text.data);
    else if (text.size)
        timeline_say(job, "host-failed", "%s%s", text.data,
                     job->restarts ? "" : "\ngoing on with fewer spare hosts");
    for (size_t node = count; node--;) /* spares first, so that none that is missing is called on */
        if (!hosts_is_present(head, node))
            job_hosts_replace(job, node);
    buf_clear(&text);
    idset_clear(&missing);
    return enough;
}

static size_t count_failed(const struct head *head)
{
    return head->hosts.count - idset_count(&head->usable) - idset_count(&head->starting);
}

uint32_t job_hosts_limit(const struct job *job, const struct world *first)
{
    uint32_t limit = policy_of(job->spec)->per_host;

    if (job->max_per_host || !limit)
        return job->max_per_host;
    uint32_t *counts = xcalloc(job->head->hosts.count, sizeof *counts);
    for (const struct rank *rank = first->ranks; rank < first->ranks + first->wire->size; rank++)
        if (++counts[rank->node] > limit)
            limit++;
    free(counts);
    return limit;
}

void job_hosts_revive(struct job *job)
{
    struct head *head = job->head;
    VEC(HostSpec *) specs = {0};

    VEC_EACH (node, &job->hosts) {
        const struct pool_host *host = &head->hosts.items[*node];

        if (host->state != HOST_STATUS__STATE__LOST || host->silent || host->stuck ||
            hosts_find(head, host->spec->name) != ID_NONE)
            continue;
        *node = head->hosts.count + specs.count;
        idset_add(&job->revived, *node);
        VEC_PUSH(&specs, host->spec);
    }
    if (specs.count)
        hosts_add(head, specs.items, specs.count);
    VEC_CLEAR(&specs);
}

static void take_revived(struct job *job)
{
    struct buf text = {0};

    IDSET_EACH (node, &job->revived) {
        if (hosts_is_present(job->head, node)) {
            idset_add(&job->nodes, node);
            idset_remove(&job->revived, node);
        }
    }
    hosts_explain(job->head, &job->revived, "cannot start again on", &text);
    if (text.size)
        timeline_say(job, "host-failed", "%s", text.data);
    idset_clear(&job->revived);
    buf_clear(&text);
}

bool job_hosts_is_ready(struct job *job)
{
    struct head *head = job->head;

    if (head->joining)
        return joining_is_ready(head->joining);
    if (job->restarts && job->hosts.count) {
        IDSET_EACH (node, &job->revived)
            if (idset_has(&head->starting, node))
                return false;
        take_revived(job);
        return true;
    }
    bool doomed = !job->restarts && count_failed(head) > job->spec->spares;
    return (idset_is_empty(&head->starting) || (doomed && hosts_is_settled(head))) && take_hosts(job);
}
