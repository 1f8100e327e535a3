#include "head/core/scheduler.h"

#include "head/core/exit_policy.h"
#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/job_hosts.h"
#include "head/core/spawn.h"
#include "head/core/world.h"
#include "lib/base/buf.h"
#include "lib/placement/gpus.h"
#include "lib/placement/overfill.h"
#include "lib/placement/policy.h"

/* The hosts that a job may use, as placement sees them. */
struct offer {
    VEC(struct place_host) hosts;
    VEC(uint32_t) nodes;
};

static struct place_host view(const struct pool_host *pool_host)
{
    return (struct place_host){.spec = pool_host->spec,
                               .shape = pool_host->hello->shape,
                               .names = pool_host->hello->names,
                               .name_count = pool_host->hello->n_names,
                               .busy = pool_host->busy,
                               .others = pool_host->others};
}

uint32_t scheduler_slots(const struct pool_host *pool_host)
{
    struct place_host host = view(pool_host);

    return place_slots(&host);
}

uint32_t scheduler_rank_slots(const struct job *job, const Placement *placement, uint32_t node)
{
    struct place_host host = view(&job->head->hosts.items[node]);

    return job->takes_turns ? place_rank_slots(placement, &host) : 1;
}

/* Jobs that take turns start nothing on a host that may be about to be lost, or whose limits may allow no
 * more jobs. Each job has at least one busy slot. */
static uint32_t taken(const struct head *head, uint32_t node, uint32_t busy)
{
    const struct pool_host *pool_host = &head->hosts.items[node];
    uint32_t max_jobs = pool_host->hello->max_jobs;

    return pool_host->silent || (max_jobs && busy >= max_jobs) ? pool_host->slots : busy;
}

static bool keeps_gpus(const struct head *head, uint32_t node)
{
    return head->hosts.items[node].hello->keeps_gpus;
}

/* Follows the order in which the ranks' environment is made. NULL: the job sees those of its host. */
static const char *listing_of(const JobSpec *spec, bool host_keeps_gpus)
{
    const char *inherited = host_keeps_gpus ? NULL : gpus_listing(spec->env, spec->n_env, NULL);

    return gpus_listing(spec->env_set, spec->n_env_set, inherited);
}

/* Leaves as busy only those GPUs that the job may see, and with `older_only` that older jobs have. */
static void offer_gpus(struct offer *offer, const struct job *job, bool older_only)
{
    const struct head *head = job->head;

    if (!(job->takes_turns || head->config.pool->counts_gpus) || !policy_most_gpus(job->spec))
        return;
    const char *listings[] = {listing_of(job->spec, false), listing_of(job->spec, true)};
    uint32_t counts[] = {listings[0] ? gpus_count(listings[0]) : 0,
                         listings[1] ? gpus_count(listings[1]) : 0};
    uint32_t *apart = xcalloc(head->hosts.count, sizeof *apart);

    MAP_EACH (entry, &head->worlds) {
        const struct world *world = entry->value;
        const JobSpec *other = world->job->spec;

        if (!policy_most_gpus(world->spec))
            continue;
        bool counted = !older_only || world->job->id < job->id;
        bool rival[] = {counted && gpus_overlap(listings[0], listing_of(other, false)),
                        counted && gpus_overlap(listings[1], listing_of(other, true))};

        for (const struct rank *rank = world->ranks; rank < world->ranks + world->wire->size; rank++)
            if (rank_is_live(rank) && !rival[keeps_gpus(head, rank->node)])
                apart[rank->node] += rank->gpus;
    }
    for (size_t i = 0; i < offer->hosts.count; i++) {
        uint32_t node = offer->nodes.items[i];
        const struct pool_host *pool_host = &head->hosts.items[node];
        bool keeps = keeps_gpus(head, node);

        offer->hosts.items[i].gpus = listings[keeps] ? counts[keeps] : pool_host->hello->gpus;
        offer->hosts.items[i].busy_gpus = pool_host->busy_gpus - apart[node];
    }
    free(apart);
}

static void offer_node(struct offer *offer, const struct job *job, uint32_t node)
{
    struct place_host host = view(&job->head->hosts.items[node]);

    if (job_hosts_shuns(job, node))
        return;
    VEC_EACH (held, &job->attempt.held)
        host.busy -= *held == node;
    if (job->takes_turns)
        host.busy = taken(job->head, node, host.busy);
    VEC_PUSH(&offer->hosts, host);
    VEC_PUSH(&offer->nodes, node);
}

static struct offer offer_for(const struct job *job)
{
    struct offer offer = {0};

    if (!job->owns_hosts)
        IDSET_EACH (node, &job->head->usable)
            offer_node(&offer, job, node);
    else
        VEC_EACH (node, &job->hosts)
            if (hosts_is_present(job->head, *node))
                offer_node(&offer, job, *node);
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
    if (result == PLACE_NEVER && mode == PLACE_SHARED)
        result = place_overfilling(spec, offer->hosts.items, offer->hosts.count, placed);
    for (uint32_t rank = 0; result == PLACE_DONE && rank < placed->size; rank++)
        placed->host_of[rank] = offer->nodes.items[placed->host_of[rank]];
    struct idset overlaps = {0};
    IDSET_EACH (host, &placed->overlaps)
        idset_add(&overlaps, offer->nodes.items[host]);
    idset_clear(&placed->overlaps);
    placed->overlaps = overlaps;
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

/* Whether the pool's own jobs are all that keeps a job from slots that no other launch has. */
static bool fits_apart_later(struct offer *offer, const JobSpec *spec)
{
    struct placed placed = {0};
    struct error ignored = {0};

    VEC_EACH (host, &offer->hosts)
        host->busy = host->busy_gpus = 0;
    bool apart = place_on(offer, spec, PLACE_SHARED, &placed, &ignored) == PLACE_DONE &&
                 idset_is_empty(&placed.overlaps);

    placed_clear(&placed);
    return apart;
}

enum place_result scheduler_place(const struct job *job, const JobSpec *spec, bool spawned,
                                  struct placed *placed, struct error *err)
{
    enum place_mode mode = job->takes_turns ? PLACE_SHARED : spawned ? PLACE_SPAWN : PLACE_ALONE;
    struct offer offer = offer_for(job);

    offer_gpus(&offer, job, false);
    VEC_EACH (host, &offer.hosts)
        host->max_ranks = spawned ? 0 : job->max_per_host;
    enum place_result result = place_on(&offer, spec, mode, placed, err);

    /* A batch would rather run fewer of its tasks at a time. */
    if (!idset_is_empty(&placed->overlaps) && job->submit->minor && !spawned &&
        fits_apart_later(&offer, spec)) {
        placed_clear(placed);
        result = PLACE_LATER;
    }
    if (result == PLACE_NEVER && mode == PLACE_SPAWN) {
        VEC_EACH (host, &offer.hosts)
            host->busy = 0;
        if (fits(&offer, spec, mode))
            result = PLACE_LATER;
    }
    offer_clear(&offer);
    return result;
}

uint32_t scheduler_universe(const struct job *job)
{
    struct offer offer = offer_for(job);
    uint32_t slots = 0;

    VEC_EACH (node, &offer.nodes)
        slots += job->head->hosts.items[*node].slots;
    offer_clear(&offer);
    return slots;
}

void scheduler_hold_slot(struct job *job, uint32_t node)
{
    if (!job->takes_turns)
        return;
    VEC_PUSH(&job->attempt.held, node);
    job->head->hosts.items[node].busy++;
}

static void release_slot(struct job *job, size_t index)
{
    job->head->hosts.items[job->attempt.held.items[index]].busy--;
    VEC_REMOVE(&job->attempt.held, index);
    job->head->reschedule = true;
}

void scheduler_take_slot(struct job *job, uint32_t node)
{
    job->head->hosts.items[node].busy++;
    for (size_t i = 0; i < job->attempt.held.count; i++) {
        if (job->attempt.held.items[i] == node || i + 1 == job->attempt.held.count) {
            release_slot(job, i);
            return;
        }
    }
}

void scheduler_release_slots(struct job *job)
{
    while (job->attempt.held.count)
        release_slot(job, job->attempt.held.count - 1);
}

/* Returns false if the job must go on waiting. */
static bool try_job(struct job *job)
{
    struct head *head = job->head;
    struct placed placed = {0};
    struct error err = {0};

    if (job->owns_hosts && !job_hosts_is_ready(job))
        return job->attempt.stop != STOP_NONE;
    job_hosts_rearrange(job);
    enum place_result result =
        health_review(job, scheduler_place(job, job->spec, false, &placed, &err), &placed);
    if (result == PLACE_DONE)
        job_begin(job, &placed);
    else if (result == PLACE_NEVER && idset_is_empty(&head->starting))
        exit_policy_no_room(job, &err);
    else
        job->fitted |= result == PLACE_LATER;
    placed_clear(&placed);
    return job->phase != PHASE_WAITING || job->attempt.stop != STOP_NONE;
}

/* Whether only jobs that came after `job` keep it waiting. No more of those may overtake it then, so it
 * starts when they end at the latest. */
static bool only_newer_jobs_block(const struct job *job)
{
    struct head *head = job->head;
    uint32_t *busy = xcalloc(head->hosts.count, sizeof *busy);
    struct offer offer = offer_for(job);

    MAP_EACH (entry, &head->worlds) {
        const struct world *world = entry->value;

        for (uint32_t rank = 0; world->job->id < job->id && rank < world->wire->size; rank++)
            busy[world->ranks[rank].node] += rank_is_live(&world->ranks[rank]) ? world->ranks[rank].slots : 0;
    }
    for (struct map_entry *older = head->jobs.first; older->id < job->id; older = older->next)
        VEC_EACH (node, &((struct job *)older->value)->attempt.held)
            busy[*node]++;
    for (size_t i = 0; i < offer.hosts.count; i++)
        offer.hosts.items[i].busy = taken(head, offer.nodes.items[i], busy[offer.nodes.items[i]]);
    offer_gpus(&offer, job, true);
    bool blocked = fits(&offer, job->spec, PLACE_SHARED);
    offer_clear(&offer);
    free(busy);
    return blocked;
}

static bool has_free_slot(const struct head *head)
{
    IDSET_EACH (node, &head->usable)
        if (taken(head, node, head->hosts.items[node].busy) < head->hosts.items[node].slots)
            return true;
    return false;
}

/* Refuses a job that cannot take its turn now if its turn can never come. */
static void refuse_if_impossible(struct job *job)
{
    struct placed placed = {0};
    struct error err = {0};

    if (job->checked_at_losses == job->head->losses + 1 || !idset_is_empty(&job->head->starting))
        return;
    job->checked_at_losses = job->head->losses + 1;
    if (scheduler_place(job, job->spec, false, &placed, &err) == PLACE_NEVER)
        exit_policy_no_room(job, &err);
    else
        job->fitted = true;
    placed_clear(&placed);
}

static void add_packed(struct buf *bytes, const ProtobufCMessage *message)
{
    uint8_t *room = (uint8_t *)buf_reserve(bytes, protobuf_c_message_get_packed_size(message));

    buf_commit(bytes, protobuf_c_message_pack(message, room));
}

/* Equal for jobs that ask for the same, so that where one has not fitted, the others need not be tried. */
static uint64_t demand_of(const JobSpec *spec)
{
    struct buf bytes = {0};

    for (App *const *app = spec->apps; app < spec->apps + spec->n_apps; app++) {
        App wanted = {WIRE(app), .count = (*app)->count, .n_hosts = (*app)->n_hosts, .hosts = (*app)->hosts};

        wanted.placement = (*app)->placement;
        buf_puts(&bytes, ":");
        add_packed(&bytes, &wanted.base);
    }
    add_packed(&bytes, &policy_of(spec)->base);
    for (int keeps = 0; keeps < 2 && policy_most_gpus(spec); keeps++) {
        const char *listing = listing_of(spec, keeps);

        buf_puts(&bytes, listing ? listing : ":");
    }
    uint64_t demand = hash_bytes(bytes.data, bytes.size);

    buf_clear(&bytes);
    return demand;
}

/* Spawns go before waiting jobs: their parents hold slots, and they give up soon. */
void scheduler_run(struct head *head)
{
    IDSET_EACH (id, &head->spawning)
        spawn_advance(map_get(&head->jobs, id));

    bool open = idset_is_empty(&head->spawning) && has_free_slot(head);
    struct map unmet = {0}; /* demands */

    MAP_EACH (entry, &head->queue) {
        struct job *job = entry->value;

        if (!job->accepted || job->attempt.stop != STOP_NONE || retry_holds(job))
            continue;
        if (job->takes_turns && !job->attempt.held.count && /* it has had its turn, and then a health check */
            (!open || job->paused || (unmet.count && map_get(&unmet, demand_of(job->spec))))) {
            refuse_if_impossible(job);
        } else if (try_job(job)) {
            open = has_free_slot(head);
        } else if (entry->next) {
            open = unmet.count || !only_newer_jobs_block(job);
            map_put(&unmet, demand_of(job->spec), job);
        }
    }
    map_clear(&unmet, NULL);
}
