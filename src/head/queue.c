#include "head/queue.h"

#include "base/words.h"
#include "head/job.h"
#include "head/roster.h"
#include "head/timeline.h"
#include "head/verdict.h"

/* The hosts that a job may use, as placement sees them. */
struct offer {
    VEC(struct place_host) hosts;
    VEC(uint32_t) nodes;
};

static struct place_host view(const struct member *member)
{
    return (struct place_host){.spec = member->spec,
                               .shape = member->hello->shape,
                               .names = member->hello->names,
                               .name_count = member->hello->n_names,
                               .busy = member->busy};
}

uint32_t queue_slots(const struct member *member)
{
    struct place_host host = view(member);

    return place_slots(&host);
}

static void offer_node(struct offer *offer, const struct head *head, uint32_t node)
{
    VEC_PUSH(&offer->hosts, view(&head->members.items[node]));
    VEC_PUSH(&offer->nodes, node);
}

static struct offer offer_for(const struct job *job)
{
    struct offer offer = {0};

    if (job->head->config.shared)
        IDSET_EACH (node, &job->head->usable)
            offer_node(&offer, job->head, node);
    else
        VEC_EACH (node, &job->hosts)
            offer_node(&offer, job->head, *node);
    return offer;
}

static void offer_clear(struct offer *offer)
{
    VEC_CLEAR(&offer->hosts);
    VEC_CLEAR(&offer->nodes);
}

static enum place_result place_on(const struct offer *offer, const JobSpec *spec, enum place_mode mode,
                                  struct placed *placed, struct error *err)
{
    if (offer->hosts.count == 0) {
        error_set(err, "no host is left to run on");
        return PLACE_NEVER;
    }
    enum place_result result = place_world(spec, offer->hosts.items, offer->hosts.count, mode, placed, err);
    for (uint32_t rank = 0; result == PLACE_DONE && rank < placed->size; rank++)
        placed->host_of[rank] = offer->nodes.items[placed->host_of[rank]];
    return result;
}

static bool fits(const struct offer *offer, const JobSpec *spec, enum place_mode mode)
{
    struct placed placed = {0};
    struct error ignored = {0};
    bool done = place_on(offer, spec, mode, &placed, &ignored) == PLACE_DONE;

    placed_clear(&placed);
    return done;
}

enum place_result queue_place(const struct job *job, const JobSpec *spec, bool spawned, struct placed *placed,
                              struct error *err)
{
    enum place_mode mode = job->head->config.shared ? PLACE_SHARED : spawned ? PLACE_SPAWN : PLACE_ALONE;
    struct offer offer = offer_for(job);
    enum place_result result = place_on(&offer, spec, mode, placed, err);

    if (result == PLACE_NEVER && mode == PLACE_SPAWN) {
        VEC_EACH (host, &offer.hosts)
            host->busy = 0;
        if (fits(&offer, spec, mode))
            result = PLACE_LATER;
    }
    offer_clear(&offer);
    return result;
}

uint32_t queue_universe(const struct job *job)
{
    struct offer offer = offer_for(job);
    uint32_t slots = 0;

    VEC_EACH (node, &offer.nodes)
        slots += job->head->members.items[*node].slots;
    offer_clear(&offer);
    return slots;
}

void queue_adopt_host(struct job *job, uint32_t node)
{
    if (idset_has(&job->nodes, node))
        return;
    idset_add(&job->nodes, node);
    VEC_PUSH(&job->hosts, node);
}

void queue_replace_host(struct job *job, uint32_t node)
{
    for (size_t i = job->spares.count; i--;)
        if (job->spares.items[i] == node)
            VEC_REMOVE(&job->spares, i);
    for (size_t i = job->hosts.count; i--;) {
        if (job->hosts.items[i] != node)
            continue;
        if (job->spares.count == 0) {
            VEC_REMOVE(&job->hosts, i);
            continue;
        }
        job->hosts.items[i] = job->spares.items[0];
        VEC_REMOVE(&job->spares, 0);
        timeline_note(job, "spare", "the spare host %s takes the place of %s",
                      roster_name(job->head, job->hosts.items[i]), roster_name(job->head, node));
    }
}

/* In a pool for one job: makes the hosts the job's. Spares make up for hosts that did not start. */
static bool take_hosts(struct job *job)
{
    struct head *head = job->head;
    size_t count = head->members.count, spares = job->spec->spares < count ? job->spec->spares : count;
    struct idset missing = {0};

    for (uint32_t node = 0; node < count; node++) {
        if (node < count - spares)
            VEC_PUSH(&job->hosts, node);
        else
            VEC_PUSH(&job->spares, node);
        if (roster_is_present(head, node))
            idset_add(&job->nodes, node);
        else if (!idset_has(&head->starting, node))
            idset_add(&missing, node);
    }
    bool enough = idset_count(&missing) <= spares;
    struct buf text = {0};
    roster_explain(head, &missing, "cannot start on", &text);
    if (!enough)
        verdict_no_hosts(job, idset_next(&missing, 0), text.data);
    else if (text.size)
        timeline_say(job, "host-failed", "%s\ngoing on with fewer spare hosts", text.data);
    for (size_t node = count; node--;) /* spares first, so that none that is missing is called on */
        if (!roster_is_present(head, node))
            queue_replace_host(job, node);
    buf_clear(&text);
    idset_clear(&missing);
    return enough;
}

static size_t count_failed(const struct head *head)
{
    return head->members.count - idset_count(&head->usable) - idset_count(&head->starting);
}

/* Returns false if the job must go on waiting. */
static bool try_job(struct job *job)
{
    struct head *head = job->head;
    struct placed placed = {0};
    struct error err = {0};

    if (!head->config.shared && !job->restarts) {
        bool doomed = count_failed(head) > job->spec->spares;

        if (!idset_is_empty(&head->starting) && !(doomed && roster_is_settled(head)))
            return false;
        if (!take_hosts(job))
            return true;
    }
    enum place_result result = queue_place(job, job->spec, false, &placed, &err);
    if (result == PLACE_DONE)
        job_begin(job, &placed);
    else if (result == PLACE_NEVER && idset_is_empty(&head->starting))
        verdict_no_room(job, &err);
    else
        job->fitted |= result == PLACE_LATER;
    placed_clear(&placed);
    return job->phase != PHASE_WAITING || job->now.stop != STOP_NONE;
}

/* Whether only jobs that came after `job` keep it waiting. No more of those may overtake it then, so it
 * starts when they end at the latest. */
static bool only_juniors_block(const struct job *job)
{
    struct head *head = job->head;
    uint32_t *busy = xcalloc(head->members.count, sizeof *busy);
    struct offer offer = offer_for(job);

    MAP_EACH (entry, &head->worlds) {
        const struct world *world = entry->value;

        for (uint32_t rank = 0; world->job->id < job->id && rank < world->wire->size; rank++)
            busy[world->ranks[rank].node] += rank_is_live(&world->ranks[rank]);
    }
    for (size_t i = 0; i < offer.hosts.count; i++)
        offer.hosts.items[i].busy = busy[offer.nodes.items[i]];
    bool blocked = fits(&offer, job->spec, PLACE_SHARED);
    offer_clear(&offer);
    free(busy);
    return blocked;
}

static bool has_free_slot(const struct head *head)
{
    IDSET_EACH (node, &head->usable)
        if (head->members.items[node].busy < head->members.items[node].slots)
            return true;
    return false;
}

/* Refuses a job that cannot take its turn now if its turn can never come. */
static void vet(struct job *job)
{
    struct placed placed = {0};
    struct error err = {0};

    if (job->vetted == job->head->losses + 1 || !idset_is_empty(&job->head->starting))
        return;
    job->vetted = job->head->losses + 1;
    if (queue_place(job, job->spec, false, &placed, &err) == PLACE_NEVER)
        verdict_no_room(job, &err);
    else
        job->fitted = true;
    placed_clear(&placed);
}

void queue_run(struct head *head)
{
    bool open = !head->config.shared || has_free_slot(head), first = true;

    IDSET_EACH (id, &head->spawning) {
        idset_remove(&head->spawning, id);
        if (map_get(&head->jobs, id))
            job_touch(map_get(&head->jobs, id));
    }
    MAP_EACH (entry, &head->queue) {
        struct job *job = entry->value;

        if (job->now.stop != STOP_NONE)
            continue;
        if (!open) {
            vet(job);
        } else if (try_job(job)) {
            open = has_free_slot(head);
        } else if (first && entry->next) {
            first = false;
            open = !only_juniors_block(job);
        }
    }
}
