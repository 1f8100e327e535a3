#include "head/core/job_hosts.h"

#include "head/core/exit_policy.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/joining.h"
#include "head/core/scheduler.h"
#include "head/core/timeline.h"
#include "head/core/world.h"
#include "lib/placement/policy.h"
#include "lib/wire/layout.h"

void job_hosts_adopt(struct job *job, uint32_t node)
{
    if (idset_has(&job->nodes, node))
        return;
    idset_add(&job->nodes, node);
    VEC_PUSH(&job->hosts, node);
}

/* The index of the first spare that could run ranks now, or the number of spares. */
static size_t find_fit_spare(const struct job *job)
{
    size_t i = 0;

    while (i < job->spares.count && (job_hosts_shuns(job, job->spares.items[i]) ||
                                     job->head->hosts.items[job->spares.items[i]].silent))
        i++;
    return i;
}

static void tell_of_takeover(struct job *job, struct takeover takeover, bool shown, const char *why)
{
    const char *old = hosts_name(job->head, takeover.node);

    timeline_add(
        job,
        &(struct timeline_event){"spare", .shown = shown, .nodes = IDSET_OF(takeover.spare), .replaces = old},
        "the spare host %s takes the place of %s%s", hosts_name(job->head, takeover.spare), old, why);
}

void job_hosts_replace(struct job *job, uint32_t node)
{
    for (size_t i = job->spares.count; i--;)
        if (job->spares.items[i] == node)
            VEC_REMOVE(&job->spares, i);
    for (size_t i = 0; job->spares.count && i < job->hosts.count; i++) {
        if (job->hosts.items[i] != node)
            continue;
        size_t spare = find_fit_spare(job) % job->spares.count; /* an unfit one may yet recover */
        struct takeover takeover = {job->spares.items[spare], node};

        job->hosts.items[i] = takeover.spare;
        VEC_REMOVE(&job->spares, spare);
        if (job->spec->recoverable && job->attempt.running)
            tell_of_takeover(job, takeover, false, "");
        else
            VEC_PUSH(&job->changes.untold, takeover);
    }
}

/* Exchanges the host at `place` for the spare at that index. */
static void set_aside(struct job *job, uint32_t *place, size_t spare, const char *why)
{
    struct takeover takeover = {job->spares.items[spare], *place};

    *place = takeover.spare;
    VEC_REMOVE(&job->spares, spare);
    VEC_PUSH(&job->spares, takeover.node);
    tell_of_takeover(job, takeover, true, why);
}

static bool can_be_placed(const struct job *job)
{
    struct placed placed = {0};
    struct error ignored = {0};
    bool can = scheduler_place(job, job->spec, false, &placed, &ignored) != PLACE_NEVER;

    placed_clear(&placed);
    return can;
}

/* A suspicion must not cost the job its next try, as it would with a rank file or a spare that is too small.
 */
static void replace_suspect(struct job *job, uint32_t *place)
{
    uint32_t suspect = *place;
    size_t spare = find_fit_spare(job);

    if (spare == job->spares.count)
        return;
    *place = job->spares.items[spare];
    bool fits = can_be_placed(job);
    *place = suspect;
    if (!fits)
        return;
    set_aside(job, place, spare, ", where the last two tries failed first");
    job->retry.blames = 0;
}

static void avoid_suspect(struct job *job, uint32_t node)
{
    job->retry.blames = 0;
    idset_clear(&job->changes.avoided);
    idset_add(&job->changes.avoided, node);
    if (can_be_placed(job))
        timeline_say_of(job, IDSET_OF(node), "host-avoided",
                        "other hosts take the place of %s, where the last two tries failed first",
                        hosts_name(job->head, node));
    else
        idset_clear(&job->changes.avoided);
}

void job_hosts_rearrange(struct job *job)
{
    uint32_t suspect = retry_suspect(job);

    VEC_EACH (takeover, &job->changes.untold)
        tell_of_takeover(job, *takeover, true, "");
    VEC_CLEAR(&job->changes.untold);
    if (!job->owns_hosts && suspect != ID_NONE)
        avoid_suspect(job, suspect);
    if (health_is_unknown(job))
        return;
    VEC_EACH (place, &job->hosts)
        if (job_hosts_shuns(job, *place) && find_fit_spare(job) < job->spares.count &&
            hosts_is_present(job->head, *place))
            set_aside(job, place, find_fit_spare(job), "");
    VEC_EACH (place, &job->hosts)
        if (*place == suspect && hosts_is_present(job->head, suspect))
            replace_suspect(job, place);
}

bool job_hosts_shuns(const struct job *job, uint32_t node)
{
    return idset_has(&job->attempt.health.failed, node) ||
           (job->phase == PHASE_WAITING && idset_has(&job->changes.avoided, node));
}

bool job_hosts_relent(struct job *job)
{
    if (idset_is_empty(&job->changes.avoided))
        return false;
    idset_clear(&job->changes.avoided);
    job->checked_at_losses = 0;
    job->head->reschedule = true;
    return true;
}

bool job_hosts_master_moved(struct job *job, uint32_t node)
{
    if (!job->changes.first_master)
        job->changes.first_master = hosts_name(job->head, node);
    return strcmp(job->changes.first_master, hosts_name(job->head, node)) != 0;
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
        timeline_say_of(job, &missing, "host-failed", "%s%s", text.data,
                        job->restarts ? "" : "\ngoing on with fewer spare hosts");
    if (count &&
        (job->restarts || idset_has(&missing, 0))) /* no placement will show where rank 0 was to be */
        job_hosts_master_moved(job, 0);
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

static uint32_t limit_after(const struct job *job, const uint32_t *node_of, uint32_t size)
{
    uint32_t limit = policy_most_per_host(job->spec);

    if (job->max_per_host || !limit)
        return job->max_per_host;
    uint32_t *counts = xcalloc(job->head->hosts.count, sizeof *counts);
    for (uint32_t rank = 0; rank < size; rank++)
        if (++counts[node_of[rank]] > limit)
            limit++;
    free(counts);
    return limit;
}

uint32_t job_hosts_limit(const struct job *job, const struct world *first)
{
    uint32_t *node_of = layout_expand(first->wire), limit = limit_after(job, node_of, first->wire->size);

    free(node_of);
    return limit;
}

void job_hosts_keep_size(struct job *job, const struct placed *placed)
{
    for (size_t app = 0; app < job->spec->n_apps; app++)
        job->spec->apps[app]->count = placed->app_sizes[app];
    job->max_per_host = limit_after(job, placed->host_of, placed->size);
    job_hosts_master_moved(job, placed->host_of[0]);
}

void job_hosts_revive(struct job *job)
{
    struct head *head = job->head;
    VEC(HostSpec *) specs = {0};

    if (head->joining) /* such a host comes back by itself */
        return;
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
        timeline_say_of(job, &job->revived, "host-failed", "%s", text.data);
    idset_clear(&job->revived);
    buf_clear(&text);
}

bool job_hosts_is_ready(struct job *job)
{
    struct head *head = job->head;

    if (head->joining)
        return joining_is_ready(head->joining);
    if (job->hosts.count) {
        IDSET_EACH (node, &job->revived)
            if (idset_has(&head->starting, node))
                return false;
        take_revived(job);
        return true;
    }
    bool doomed = !job->restarts && count_failed(head) > job->spec->spares;
    return (idset_is_empty(&head->starting) || (doomed && hosts_is_settled(head))) && take_hosts(job);
}

void job_hosts_clear(struct job *job)
{
    VEC_CLEAR(&job->changes.untold);
    idset_clear(&job->changes.avoided);
}
