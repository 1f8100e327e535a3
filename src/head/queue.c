#include "head/queue.h"

#include "head/children.h"
#include "head/job.h"
#include "head/lineup.h"
#include "head/roster.h"
#include "head/verdict.h"
#include "plan/gpus.h"
#include "plan/policy.h"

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
                               .busy = member->busy,
                               .busy_gpus = member->busy_gpus};
}

uint32_t queue_slots(const struct member *member)
{
    struct place_host host = view(member);

    return place_slots(&host);
}

uint32_t queue_rank_slots(const struct head *head, const JobSpec *spec, uint32_t node)
{
    struct place_host host = view(&head->members.items[node]);

    return head->config.shared ? place_rank_slots(spec, &host) : 1;
}

/* A pool starts nothing on a host that may be about to be lost. */
static uint32_t taken(const struct head *head, uint32_t node, uint32_t busy)
{
    const struct member *member = &head->members.items[node];

    return head->config.shared && member->silent ? member->slots : busy;
}

/* Follows the order in which the ranks' environment is made. */
static uint32_t visible_gpus(const JobSpec *spec, const Hello *hello)
{
    uint32_t inherited =
        hello->keeps_gpus ? hello->gpus : gpus_count_listed(spec->env, spec->n_env, hello->gpus);

    return gpus_count_listed(spec->env_set, spec->n_env_set, inherited);
}

static void offer_node(struct offer *offer, const struct job *job, uint32_t node)
{
    struct place_host host = view(&job->head->members.items[node]);

    VEC_EACH (held, &job->now.held)
        host.busy -= *held == node;
    host.busy = taken(job->head, node, host.busy);
    if (policy_of(job->spec)->gpus_per_rank)
        host.gpus = visible_gpus(job->spec, job->head->members.items[node].hello);
    VEC_PUSH(&offer->hosts, host);
    VEC_PUSH(&offer->nodes, node);
}

static struct offer offer_for(const struct job *job)
{
    struct offer offer = {0};

    if (job->head->config.shared)
        IDSET_EACH (node, &job->head->usable)
            offer_node(&offer, job, node);
    else
        VEC_EACH (node, &job->hosts)
            if (roster_is_present(job->head, *node))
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

void queue_hold_slot(struct job *job, uint32_t node)
{
    if (!job->head->config.shared)
        return;
    VEC_PUSH(&job->now.held, node);
    job->head->members.items[node].busy++;
}

static void release_slot(struct job *job, size_t index)
{
    job->head->members.items[job->now.held.items[index]].busy--;
    VEC_REMOVE(&job->now.held, index);
    job->head->reschedule = true;
}

void queue_take_slot(struct job *job, uint32_t node)
{
    job->head->members.items[node].busy++;
    for (size_t i = 0; i < job->now.held.count; i++) {
        if (job->now.held.items[i] == node || i + 1 == job->now.held.count) {
            release_slot(job, i);
            return;
        }
    }
}

void queue_release_slots(struct job *job)
{
    while (job->now.held.count)
        release_slot(job, job->now.held.count - 1);
}

/* Returns false if the job must go on waiting. */
static bool try_job(struct job *job)
{
    struct head *head = job->head;
    struct placed placed = {0};
    struct error err = {0};

    if (!head->config.shared && !lineup_is_ready(job))
        return job->now.stop != STOP_NONE;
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
    struct {
        uint32_t slots, gpus;
    } *busy = xcalloc(head->members.count, sizeof *busy);
    struct offer offer = offer_for(job);

    MAP_EACH (entry, &head->worlds) {
        const struct world *world = entry->value;

        for (uint32_t i = 0; world->job->id < job->id && i < world->wire->size; i++) {
            const struct rank *rank = &world->ranks[i];

            if (rank_is_live(rank)) {
                busy[rank->node].slots += rank->slots;
                busy[rank->node].gpus += rank->gpus;
            }
        }
    }
    for (struct map_entry *senior = head->jobs.first; senior->id < job->id; senior = senior->next)
        VEC_EACH (node, &((struct job *)senior->value)->now.held)
            busy[*node].slots++;
    for (size_t i = 0; i < offer.hosts.count; i++) {
        uint32_t node = offer.nodes.items[i];

        offer.hosts.items[i].busy = taken(head, node, busy[node].slots);
        offer.hosts.items[i].busy_gpus = busy[node].gpus;
    }
    bool blocked = fits(&offer, job->spec, PLACE_SHARED);
    offer_clear(&offer);
    free(busy);
    return blocked;
}

static bool has_free_slot(const struct head *head)
{
    IDSET_EACH (node, &head->usable)
        if (taken(head, node, head->members.items[node].busy) < head->members.items[node].slots)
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

/* Spawns go before waiting jobs: their parents hold slots, and they give up soon. */
void queue_run(struct head *head)
{
    IDSET_EACH (id, &head->spawning)
        children_advance(map_get(&head->jobs, id));

    bool open = !head->config.shared || (idset_is_empty(&head->spawning) && has_free_slot(head)),
         first = true;
    MAP_EACH (entry, &head->queue) {
        struct job *job = entry->value;

        if (job->now.stop != STOP_NONE)
            continue;
        if (!open || (job->paused && head->config.shared)) {
            vet(job);
        } else if (try_job(job)) {
            open = has_free_slot(head);
        } else if (first && entry->next) {
            first = false;
            open = !only_juniors_block(job);
        }
    }
}
