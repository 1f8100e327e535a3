/* Shares a host among programs that are bound in different ways. They choose in turn, the most particular
 * first, each among the processors that are still free. */
#include "lib/base/words.h"
#include "lib/placement/bind_alike.h"
#include "lib/placement/policy.h"

enum turn {
    TURN_NAMED,    /* its processors are given by number */
    TURN_CONFINED, /* so many for each rank, in certain parts of the host */
    TURN_WIDE,     /* so many for each rank, anywhere */
    TURN_GPUS,     /* a share of those next to its GPUs */
    TURN_PARTS,    /* what is left of sockets, NUMA domains or caches */
    TURN_EVEN,     /* a share of the rest */
    TURN_UNBOUND,
};

/* The ranks of all programs that are bound in one way. */
struct group {
    Placement placement; /* borrows its lists */
    struct blob *key;    /* the same, packed */
    enum turn turn;
    VEC(size_t) members; /* indices into the request */
};

struct host {
    hwloc_topology_t topology;
    struct bind_request request; /* its own `others`, which gain each rank that is bound */
    struct binding *bindings;
    VEC(struct group) groups;
    hwloc_bitmap_t taken;
    size_t waiting; /* the ranks that have not had their turn */
    size_t gpus;    /* that all ranks need */
    bool crowded;
};

static bool uses_gpus(const Placement *placement)
{
    return placement->gpus_per_rank || placement->near_gpus;
}

static enum turn turn_of(const Placement *placement)
{
    bool in_parts = placement->map > LEVEL__MACHINE && placement->map < LEVEL__CORE;
    bool asked = !placement->unbound && bind_is_asked_for(placement);

    if (bind_names_cpus(placement) ||
        (*placement->cpu_list && !asked && (placement->unbound || !uses_gpus(placement))))
        return TURN_NAMED;
    if (placement->unbound)
        return TURN_UNBOUND;
    if (policy_width(placement) && (!placement->bind || placement->bind >= LEVEL__CORE))
        return in_parts || *placement->cpu_list || uses_gpus(placement) ? TURN_CONFINED : TURN_WIDE;
    return asked ? TURN_PARTS : uses_gpus(placement) ? TURN_GPUS : TURN_EVEN;
}

static struct group *group_of(struct host *host, uint32_t app)
{
    const Placement *job = policy_of(host->request.spec);
    Placement placement = *policy_of_app(host->request.spec, app);

    /* What only chooses hosts makes no difference here. */
    placement.n_hosts = placement.n_rank_cpus = 0;
    placement.per_host = placement.per_host_is_limit = placement.own_count = 0;
    placement.deal = PLACEMENT__DEAL__FILL;
    placement.order = PLACEMENT__ORDER__AS_DEALT;
    struct blob *key = wire_pack(&placement);

    VEC_EACH (group, &host->groups) {
        if (group->key->size == key->size && memcmp(group->key->data, key->data, key->size) == 0) {
            blob_unref(key);
            return group;
        }
    }
    placement.n_rank_cpus = job->n_rank_cpus;
    placement.rank_cpus = job->rank_cpus;
    VEC_PUSH(&host->groups, (struct group){.placement = placement, .key = key, .turn = turn_of(&placement)});
    return &host->groups.items[host->groups.count - 1];
}

/* The least number of processors that keeps its ranks apart. */
static size_t need_of(const struct group *group)
{
    uint32_t width = policy_width(&group->placement);

    return group->members.count * (width ? width : 1);
}

static void form_groups(struct host *host)
{
    const struct bind_request *request = &host->request;
    struct group *current = NULL;
    size_t need = 0;

    for (size_t i = 0; i < request->count; i++) {
        if (i == 0 || request->apps[i] != request->apps[i - 1])
            current = group_of(host, request->apps[i]);
        VEC_PUSH(&current->members, i);
        host->gpus += current->placement.gpus_per_rank;
    }
    VEC_EACH (group, &host->groups)
        need += need_of(group);
    /* To a batch system, a hardware thread is often a CPU. */
    VEC_EACH (group, &host->groups)
        if (group->placement.cpus_granted &&
            need > topology_count(host->topology, LEVEL__CORE,
                                  hwloc_topology_get_topology_cpuset(host->topology)))
            group->placement.hardware_threads = true;
}

static bool must_fit(const Placement *placement)
{
    return placement->cpus_per_rank && !placement->overload && !placement->oversubscribe &&
           !placement->cpus_granted;
}

/* Fills `within` with the free processors that the group may use, and says how many those are. If they are
 * too few, it adds taken ones, unless that is an error. */
static bool find_free(const struct host *host, const struct group *group, hwloc_bitmap_t within,
                      size_t *count, struct error *err)
{
    const Placement *placement = &group->placement;
    size_t need = need_of(group);

    if (!bind_allowed_cpus(host->topology, placement, within, err))
        return false;
    struct parts units = topology_parts(host->topology, policy_unit(placement), within);

    *count = 0;
    VEC_EACH (unit, &units.sets)
        *count += !hwloc_bitmap_intersects(*unit, host->taken);
    size_t lacking = need > *count ? need - *count : 0, left = lacking;

    VEC_EACH (unit, &units.sets) {
        if (!hwloc_bitmap_intersects(*unit, host->taken))
            continue;
        if (left > 0)
            left--;
        else
            hwloc_bitmap_andnot(within, within, *unit);
    }
    bool ok = !lacking || !must_fit(placement) || *count == units.sets.count;

    parts_clear(&units);
    if (ok)
        return true;
    error_set(err, "cannot give %zu rank%s %u %s%s each: the other programs leave %zu", group->members.count,
              plural(group->members.count), placement->cpus_per_rank, level_name(policy_unit(placement)),
              plural(placement->cpus_per_rank), *count);
    return error_hint(err, "ask for fewer, count hardware threads (--use-hwthread-cpus), or let ranks share "
                           "(--oversubscribe)");
}

/* The ranks of earlier groups that have gone through the same list of CPUs. */
static size_t entries_used(const struct host *host, const struct group *group)
{
    const Placement *own = &group->placement;
    size_t used = 0;

    for (const struct group *other = host->groups.items; other < group; other++) {
        const Placement *theirs = &other->placement;
        bool same = other->turn == TURN_NAMED && strcmp(own->cpu_list, theirs->cpu_list) == 0 &&
                    own->os_order == theirs->os_order && own->n_os_cpus == theirs->n_os_cpus;

        for (size_t i = 0; same && i < own->n_os_cpus; i++)
            same = strcmp(own->os_cpus[i], theirs->os_cpus[i]) == 0;
        used += same ? other->members.count : 0;
    }
    return used;
}

/* Binds the group's ranks by `terms`, each to at most `most` processors. */
static bool bind_members(struct host *host, const struct group *group, const struct bind_terms *terms,
                         size_t most, struct error *err)
{
    struct bind_request request = host->request;
    size_t count = request.count = group->members.count;
    uint32_t *ranks = xcalloc(2 * count, sizeof *ranks), *slots = ranks + count;
    struct binding *bindings = xcalloc(count, sizeof *bindings);
    bool crowded = false;

    for (size_t i = 0; i < count; i++) {
        ranks[i] = request.ranks[group->members.items[i]];
        slots[i] = request.slots ? request.slots[group->members.items[i]] : 0;
    }
    request.ranks = ranks;
    request.slots = slots;
    bool ok = bind_alike(host->topology, &request, terms, bindings, &crowded, err);

    for (size_t i = 0; ok && i < count; i++) {
        struct binding *binding = &host->bindings[group->members.items[i]];

        *binding = bindings[i];
        VEC_PUSH(&host->request.others, binding);
        if (binding->cpus) {
            bind_trim(host->topology, policy_unit(terms->placement), most, binding->cpus);
            hwloc_bitmap_or(host->taken, host->taken, binding->cpus);
        }
    }
    host->crowded |= crowded;
    host->waiting -= count;
    free(bindings);
    free(ranks);
    return ok;
}

static bool bind_group(struct host *host, struct group *group, struct error *err)
{
    struct bind_terms terms = {.placement = &group->placement, .gpus = host->gpus};
    size_t count = group->members.count, free_count = 0, most = SIZE_MAX;

    if (group->turn == TURN_NAMED)
        terms.first = entries_used(host, group);
    /* Beside other worlds, slots and `others` keep ranks apart. */
    if (group->turn == TURN_NAMED || host->request.shared || host->request.spawned)
        return bind_members(host, group, &terms, most, err);
    hwloc_bitmap_t within = hwloc_bitmap_alloc();
    bool ok = group->turn == TURN_UNBOUND || find_free(host, group, within, &free_count, err);

    if (group->turn != TURN_UNBOUND)
        terms.within = within;
    if (group->turn == TURN_GPUS && host->waiting > count)
        most = free_count > host->waiting ? free_count / host->waiting : 1;
    if (group->turn == TURN_EVEN && host->waiting > 0 && free_count >= host->waiting) {
        bind_trim(host->topology, policy_unit(&group->placement), free_count * count / host->waiting, within);
    } else if (group->turn == TURN_EVEN) { /* more ranks than processors, as for a single program */
        group->placement.unbound = true;
        terms.within = NULL;
    }
    ok = ok && bind_members(host, group, &terms, most, err);
    if (group->turn == TURN_EVEN && group->placement.unbound)
        host->waiting += count; /* they still need processors, so later groups are not bound either */
    hwloc_bitmap_free(within);
    return ok;
}

static bool bind_turns(struct host *host, enum turn first, enum turn last, struct error *err)
{
    for (enum turn turn = first; turn <= last; turn++)
        VEC_EACH (group, &host->groups)
            if (group->turn == turn && !bind_group(host, group, err))
                return false;
    return true;
}

static size_t count_untaken(const struct host *host)
{
    hwloc_bitmap_t rest = hwloc_bitmap_dup(hwloc_topology_get_topology_cpuset(host->topology));

    hwloc_bitmap_andnot(rest, rest, host->taken);
    size_t count = topology_count(host->topology, LEVEL__CORE, rest);

    hwloc_bitmap_free(rest);
    return count;
}

static bool bind_groups(struct host *host, struct error *err)
{
    if (!bind_turns(host, TURN_NAMED, TURN_GPUS, err))
        return false;
    hwloc_bitmap_t before = hwloc_bitmap_dup(host->taken);
    bool ok = bind_turns(host, TURN_PARTS, TURN_PARTS, err);

    /* Ranks that are bound to whole parts do not fill them, so others may run there if little else is left.
     */
    if (count_untaken(host) < host->waiting)
        hwloc_bitmap_copy(host->taken, before);
    hwloc_bitmap_free(before);
    return ok && bind_turns(host, TURN_EVEN, TURN_UNBOUND, err);
}

static bool needs_more_than_all(const struct host *host)
{
    hwloc_const_bitmap_t all = hwloc_topology_get_topology_cpuset(host->topology);
    size_t threads = (size_t)hwloc_bitmap_weight(all), need = 0;

    VEC_EACH (group, &host->groups) {
        size_t units = topology_count(host->topology, policy_unit(&group->placement), all);

        need += need_of(group) * (units ? threads / units : 1);
    }
    return need > threads;
}

bool bind_ranks(hwloc_topology_t topology, const struct bind_request *request, struct binding *bindings,
                bool *oversubscribed, struct error *err)
{
    if (request->count == 0 || !policy_is_mixed(request->spec))
        return bind_alike(topology, request, &(struct bind_terms){.placement = policy_of(request->spec)},
                          bindings, oversubscribed, err);
    struct host host = {.topology = topology,
                        .request = *request,
                        .bindings = bindings,
                        .taken = hwloc_bitmap_alloc(),
                        .waiting = request->count};

    memset(&host.request.others, 0, sizeof host.request.others);
    VEC_EACH (other, &request->others)
        VEC_PUSH(&host.request.others, *other);
    form_groups(&host);
    bool ok = bind_groups(&host, err);

    for (size_t i = 0; !ok && i < request->count; i++)
        binding_clear(&bindings[i]);
    *oversubscribed = host.crowded || needs_more_than_all(&host);
    VEC_EACH (group, &host.groups) {
        blob_unref(group->key);
        VEC_CLEAR(&group->members);
    }
    VEC_CLEAR(&host.groups);
    VEC_CLEAR(&host.request.others);
    hwloc_bitmap_free(host.taken);
    return ok;
}
