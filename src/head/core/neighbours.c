#include "head/core/neighbours.h"

#include "head/core/hosts.h"
#include "head/core/job.h"
#include "head/core/timeline.h"
#include "head/core/world.h"

enum {
    RELEASE_BATCH_MS = 100, /* ranks that end together give their slots back together */
    RETRY_INTERVAL_MS = 1000,
};

static bool is_in_allocation(const struct head *head)
{
    return head->config.neighbours.lock;
}

static void mark_changed(struct head *head, msec_t publish_at)
{
    struct neighbours *neighbours = &head->neighbours;

    neighbours->publish_at = neighbours->changed ? msec_min(neighbours->publish_at, publish_at) : publish_at;
    neighbours->changed = true;
}

/* A pool counts all the slots that a wide rank covers. A single launch counts ranks. */
static uint32_t own_slots(const struct head *head, uint32_t node)
{
    const struct pool_host *host = &head->hosts.items[node];

    if (!host->busy || !head->config.pool->one_job || !head->jobs.count)
        return host->busy;
    struct place_host view = {.spec = host->spec, .shape = host->hello->shape};
    return host->busy * place_granted_rank_slots(((const struct job *)head->jobs.first->value)->spec, &view);
}

static void release(struct head *head)
{
    size_t count = head->neighbours.changed ? head->hosts.count : 0;
    bool starting = head->config.pool->one_job && head->last_world == 0;
    Claim__Host *hosts = xcalloc(count, sizeof *hosts);
    Claim claim = {WIRE(claim), .hosts = xcalloc(count, sizeof(Claim__Host *))};

    for (uint32_t node = 0; node < count; node++) {
        const struct pool_host *host = &head->hosts.items[node];

        hosts[node] = (Claim__Host){WIRE(claim__host), .name = host->spec->name,
                                    .slots = own_slots(head, node), .gpus = host->busy_gpus};
        if (starting || host->busy)
            claim.hosts[claim.n_hosts++] = &hosts[node];
    }
    head->config.neighbours.release(head->config.neighbours.ctx, head->neighbours.changed ? &claim : NULL);
    head->neighbours.locked = head->neighbours.changed = false;
    free(claim.hosts);
    free(hosts);
}

void neighbours_begin(struct head *head)
{
    mark_changed(head, head->now);
}

bool neighbours_may_place(struct head *head)
{
    if (!is_in_allocation(head) || head->neighbours.locked)
        return true;
    if (!head->neighbours.asked)
        head->config.neighbours.lock(head->config.neighbours.ctx);
    head->neighbours.asked = true;
    return false;
}

void neighbours_count(struct head *head, const Claims *others)
{
    struct map by_name = {0};

    head->neighbours.asked = false;
    head->neighbours.locked = head->reschedule = true;
    VEC_EACH (host, &head->hosts) {
        host->others = (struct place_others){0};
        if (others->n_claims)
            map_put_name(&by_name, host->spec->name, host); /* a host that was taken back is the later one */
    }
    for (Claim *const *claim = others->claims; claim < others->claims + others->n_claims; claim++) {
        for (Claim__Host *const *taken = (*claim)->hosts; taken < (*claim)->hosts + (*claim)->n_hosts;
             taken++) {
            struct pool_host *host = map_get_name(&by_name, (*taken)->name);

            if (!host)
                continue;
            host->others.present = true;
            host->others.slots += (*taken)->slots;
            host->others.gpus += (*taken)->gpus;
        }
    }
    if (others->n_claims)
        head->neighbours.retry_at = head->now + RETRY_INTERVAL_MS;
    map_clear(&by_name, NULL);
}

static void tell_of_overlap(const struct world *world, const struct idset *nodes)
{
    struct job *job = world->job;
    struct neighbours *neighbours = &job->head->neighbours;

    if (job->submit->quiet || (job->submit->minor && neighbours->told_batch))
        return;
    neighbours->told_batch = job->submit->minor;
    char *names = hosts_names(job->head, nodes);
    timeline_say(job, "advice",
                 "this launch overlaps another on %s: the allocation has too few free slots%s for it\n"
                 "both may run slower; start fewer launches at once, or ask for a larger allocation",
                 names, world->ranks[0].gpus ? " or GPUs" : "");
    free(names);
}

bool neighbours_world_placed(const struct world *world, const struct placed *placed)
{
    struct head *head = world->job->head;
    bool present = false;

    mark_changed(head, head->now);
    IDSET_EACH (node, &world->nodes)
        present |= head->hosts.items[node].others.present;
    if (!idset_is_empty(&placed->overlaps))
        tell_of_overlap(world, &placed->overlaps);
    return present;
}

void neighbours_rank_ended(const struct world *world)
{
    struct head *head = world->job->head;

    mark_changed(head, head->now + (world->running ? RELEASE_BATCH_MS : 0));
}

void neighbours_advance(struct head *head)
{
    if (!head->neighbours.retry_at || head->queue.count == 0 || !head_due(head, head->neighbours.retry_at))
        return;
    head->neighbours.retry_at = 0;
    head->reschedule = true;
}

void neighbours_settle(struct head *head)
{
    struct neighbours *neighbours = &head->neighbours;

    if (!is_in_allocation(head) || neighbours->asked) /* the step that brings the lock will publish */
        return;
    if (neighbours->locked || (neighbours->changed && (head->now >= neighbours->publish_at ||
                                                       head_due(head, neighbours->publish_at))))
        release(head);
}
