#include "lib/placement/bind.h"

#include <linux/mempolicy.h>

#include "lib/base/buf.h"
#include "lib/base/words.h"
#include "lib/placement/bind_alike.h"
#include "lib/placement/cpu_list.h"
#include "lib/placement/cpu_partition.h"
#include "lib/placement/gpus.h"
#include "lib/placement/policy.h"

struct binder {
    hwloc_topology_t topology;
    const struct bind_request *request;
    const struct bind_terms *terms;
    const Placement *placement;
    struct binding *bindings;
    Level unit;
    hwloc_bitmap_t usable;
    size_t positions; /* one more than the last of these ranks' */
};

/* Where other worlds run too, a rank's slot keeps it out of their way. */
static size_t position_of(const struct binder *binder, size_t index)
{
    const struct bind_request *request = binder->request;

    return request->shared || request->spawned ? request->slots[index] : binder->terms->first + index;
}

bool bind_is_asked_for(const Placement *placement)
{
    return placement->bind || placement->map > LEVEL__MACHINE || placement->cpus_per_rank;
}

bool bind_names_cpus(const Placement *placement)
{
    return placement->n_rank_cpus || placement->n_os_cpus || placement->os_order ||
           (*placement->cpu_list && placement->cpu_list_ordered);
}

static void add_nth_thread(hwloc_const_bitmap_t usable, size_t position, hwloc_bitmap_t cpus)
{
    int cpu = hwloc_bitmap_first(usable);

    for (position %= (size_t)hwloc_bitmap_weight(usable); position > 0; position--)
        cpu = hwloc_bitmap_next(usable, cpu);
    hwloc_bitmap_set(cpus, cpu);
}

static bool pin_rank(const struct binder *binder, size_t index, struct error *err)
{
    const Placement *placement = binder->placement;
    size_t position = position_of(binder, index), rank = binder->request->ranks[index];
    size_t entry = binder->terms->first + index;

    if (placement->n_rank_cpus && (rank >= placement->n_rank_cpus || !*placement->rank_cpus[rank]))
        return true;
    hwloc_bitmap_t cpus = binder->bindings[index].cpus = hwloc_bitmap_alloc();

    if (placement->n_rank_cpus)
        return cpu_list_logical(binder->topology, binder->unit, placement->rank_cpus[rank], cpus, err);
    if (placement->n_os_cpus)
        return cpu_list_system(placement->os_cpus[entry % placement->n_os_cpus], "CPU", binder->usable, cpus,
                               err);
    if (!placement->os_order)
        return cpu_list_in_order(binder->topology, binder->unit, placement->cpu_list, entry, cpus, err);
    add_nth_thread(binder->usable, position, cpus);
    return true;
}

/* The processors that each rank of a job in a pool gets for itself. 0: it asks for parts that others use too.
 */
static uint32_t exclusive_width(const struct binder *binder)
{
    const Placement *placement = binder->placement;
    uint32_t slots = binder->request->host_slots, width = policy_width(placement);
    uint32_t per_slot = slots ? topology_count(binder->topology, binder->unit, binder->usable) / slots : 0;

    if (placement->bind && placement->bind < LEVEL__CORE)
        return 0;
    if (!bind_is_asked_for(placement) || (placement->cpus_granted && width > per_slot))
        return per_slot;
    return width;
}

/* False if too few are free, which takes a pool with more slots than processors, or a job that overloads. */
static bool share_free_cpus(const struct binder *binder, const struct parts *near, struct parts *shares)
{
    Placement placement = *binder->placement;
    hwloc_bitmap_t idle = hwloc_bitmap_dup(binder->usable);
    struct cpu_partition sharing = {binder->topology, &placement, idle, binder->request->count, near, true};
    struct error ignored;

    placement.cpus_per_rank = exclusive_width(binder);
    placement.cpus_granted = false;
    VEC_EACH (other, &binder->request->others)
        if ((*other)->exclusive)
            hwloc_bitmap_andnot(idle, idle, (*other)->cpus);
    bool done = placement.cpus_per_rank && partition_cpus(&sharing, shares, &ignored);

    hwloc_bitmap_free(idle);
    return done;
}

static bool share_among_ranks(const struct binder *binder, const struct parts *near, struct error *err)
{
    const struct bind_request *request = binder->request;
    const Placement *placement = binder->placement;
    struct cpu_partition sharing = {.topology = binder->topology,
                                    .placement = placement,
                                    .usable = binder->usable,
                                    .count = binder->positions,
                                    .near = near,
                                    .must_fit = !placement->overload && !placement->oversubscribe &&
                                                !placement->cpus_granted && !request->shared &&
                                                !request->spawned};
    struct parts shares = {0};

    if (near)
        sharing.count = request->count;
    else if (request->shared && request->host_slots > sharing.count)
        sharing.count = request->host_slots;
    bool exclusive = request->shared && share_free_cpus(binder, near, &shares);
    bool ok = exclusive || partition_cpus(&sharing, &shares, err);

    for (size_t i = 0; ok && shares.sets.count > 0 && i < request->count; i++) {
        size_t share = exclusive || near ? i : position_of(binder, i);

        binder->bindings[i].cpus = hwloc_bitmap_dup(shares.sets.items[share]);
        binder->bindings[i].exclusive = exclusive;
    }
    parts_clear(&shares);
    return ok;
}

static hwloc_bitmap_t cpus_near(const struct binder *binder, const struct gpus *gpus, size_t first,
                                size_t count)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();

    for (size_t i = first; i < first + count && gpus->list.count > 0; i++) {
        hwloc_const_bitmap_t near = gpus->list.items[i % gpus->list.count].near;

        hwloc_bitmap_or(cpus, cpus, near ? near : binder->usable);
    }
    hwloc_bitmap_and(cpus, cpus, binder->usable);
    if (hwloc_bitmap_iszero(cpus))
        hwloc_bitmap_copy(cpus, binder->usable);
    return cpus;
}

/* `near` gets the processors that are closest to the GPUs of each rank. */
static bool assign_gpus(const struct binder *binder, struct parts *near, struct error *err)
{
    const struct bind_request *request = binder->request;
    size_t each = binder->placement->gpus_per_rank, needed = each ? each * request->count : 1;
    struct gpus gpus = {0};
    bool ok = gpus_find(request->env ? request->env : &(struct strv){0}, &gpus, err);
    size_t visible = gpus.list.count, all = binder->terms->gpus > needed ? binder->terms->gpus : needed;

    for (size_t i = 0; ok && each && i < request->others.count; i++)
        gpus_drop(&gpus, &request->others.items[i]->env);
    if (ok && visible < all) {
        error_set(err, "the ranks need %zu GPU%s, but %zu %s visible", all, plural(all), visible,
                  visible == 1 ? "is" : "are");
        ok = error_hint(err, "run fewer ranks on each host, or check %s", gpus.variable);
    } else if (ok && gpus.list.count < needed) {
        error_set(err, "the ranks need %zu GPU%s, but other jobs have %zu of the %zu", needed, plural(needed),
                  visible - gpus.list.count, visible);
        ok = error_hint(err, "check %s", gpus.variable);
    }
    for (size_t i = 0; ok && i < request->count; i++) {
        VEC_PUSH(&near->sets, each ? cpus_near(binder, &gpus, i * each, each)
                                   : cpus_near(binder, &gpus, position_of(binder, i), 1));
        if (each)
            gpus_export(&gpus, i * each, each, &binder->bindings[i].env);
    }
    gpus_clear(&gpus);
    return ok;
}

static bool bind_cpus(const struct binder *binder, struct error *err)
{
    const Placement *placement = binder->placement;
    bool by_gpus = placement->gpus_per_rank || placement->near_gpus;
    bool by_default = !binder->request->spawned && !*placement->cpu_list;
    struct parts near = {0};
    bool ok = !by_gpus || assign_gpus(binder, &near, err);

    if (bind_names_cpus(placement)) {
        for (size_t i = 0; ok && i < binder->request->count; i++)
            ok = pin_rank(binder, i, err);
    } else if (ok && !placement->unbound && (by_default || by_gpus || bind_is_asked_for(placement))) {
        ok = share_among_ranks(binder, by_gpus && placement->map <= LEVEL__MACHINE ? &near : NULL, err);
    }
    for (size_t i = 0; *placement->cpu_list && i < binder->request->count; i++)
        if (!binder->bindings[i].cpus)
            binder->bindings[i].cpus = hwloc_bitmap_dup(binder->usable);
    parts_clear(&near);
    return ok;
}

static bool bind_memory(const struct binder *binder, struct binding *binding, struct error *err)
{
    const Placement *placement = binder->placement;

    if (placement->memory == PLACEMENT__MEMORY__DEFAULT)
        return true;
    binding->memory = hwloc_bitmap_alloc();
    if (placement->memory == PLACEMENT__MEMORY__LOCAL) {
        binding->memory_policy = MPOL_LOCAL;
        return true;
    }
    binding->memory_policy = placement->memory == PLACEMENT__MEMORY__BIND ? MPOL_BIND : MPOL_INTERLEAVE;
    if (*placement->memory_nodes)
        return cpu_list_system(placement->memory_nodes, "memory node",
                               hwloc_topology_get_topology_nodeset(binder->topology), binding->memory, err);
    hwloc_cpuset_to_nodeset(binder->topology, binding->cpus ? binding->cpus : binder->usable,
                            binding->memory);
    return true;
}

bool bind_allowed_cpus(hwloc_topology_t topology, const Placement *placement, hwloc_bitmap_t cpus,
                       struct error *err)
{
    if (*placement->cpu_list)
        return cpu_list_logical(topology, policy_unit(placement), placement->cpu_list, cpus, err);
    hwloc_bitmap_copy(cpus, hwloc_topology_get_topology_cpuset(topology));
    return true;
}

bool bind_alike(hwloc_topology_t topology, const struct bind_request *request, const struct bind_terms *terms,
                struct binding *bindings, bool *oversubscribed, struct error *err)
{
    const Placement *placement = terms->placement;
    struct binder binder = {
        topology, request, terms, placement, bindings, policy_unit(placement), hwloc_bitmap_alloc(), 0};
    bool ok = bind_allowed_cpus(topology, placement, binder.usable, err);

    for (size_t i = 0; i < request->count; i++)
        if (position_of(&binder, i) >= binder.positions)
            binder.positions = position_of(&binder, i) + 1;
    if (terms->within)
        hwloc_bitmap_and(binder.usable, binder.usable, terms->within);
    *oversubscribed = binder.positions > topology_count(topology, binder.unit, binder.usable);
    ok = ok && (request->count == 0 || bind_cpus(&binder, err));
    for (size_t i = 0; ok && i < request->count; i++)
        ok = bind_memory(&binder, &bindings[i], err);
    for (size_t i = 0; !ok && i < request->count; i++)
        binding_clear(&bindings[i]);
    hwloc_bitmap_free(binder.usable);
    return ok;
}

void bind_trim(hwloc_topology_t topology, Level unit, size_t width, hwloc_bitmap_t cpus)
{
    struct parts units = topology_parts(topology, unit, cpus);

    for (size_t i = width; i < units.sets.count; i++)
        hwloc_bitmap_andnot(cpus, cpus, units.sets.items[i]);
    parts_clear(&units);
}

void bind_keep(hwloc_topology_t topology, const struct bind_request *request, const struct binding *bindings,
               hwloc_bitmap_t *kept)
{
    hwloc_bitmap_t taken = hwloc_bitmap_alloc();

    VEC_EACH (other, &request->others)
        if ((*other)->exclusive)
            hwloc_bitmap_or(taken, taken, (*other)->cpus);
    for (size_t i = 0; i < request->count; i++) {
        const Placement *placement = policy_of_app(request->spec, request->apps ? request->apps[i] : 0);
        Level unit = policy_unit(placement);
        size_t units = topology_count(topology, unit, hwloc_topology_get_topology_cpuset(topology));
        size_t per_slot = units > request->host_slots ? units / request->host_slots : 1;

        kept[i] = bindings[i].cpus ? hwloc_bitmap_dup(bindings[i].cpus) : NULL;
        if (!kept[i] || bind_names_cpus(placement) || policy_of(request->spec)->n_rank_cpus ||
            request->count >= request->host_slots)
            continue;
        if (!hwloc_bitmap_isincluded(kept[i], taken))
            hwloc_bitmap_andnot(kept[i], kept[i], taken);
        bind_trim(topology, unit, policy_width(placement) > per_slot ? policy_width(placement) : per_slot,
                  kept[i]);
        hwloc_bitmap_or(taken, taken, kept[i]);
    }
    hwloc_bitmap_free(taken);
}

void binding_pack(const struct binding *binding, Allotment__Rank *packed)
{
    if (binding->cpus)
        hwloc_bitmap_asprintf(&packed->cpus, binding->cpus);
    if (binding->memory)
        hwloc_bitmap_asprintf(&packed->memory, binding->memory);
    packed->memory_policy = binding->memory_policy;
    for (size_t i = 0; i < binding->env.count; i++)
        WIRE_APPEND(packed, env, xstrdup(binding->env.items[i]));
}

void binding_unpack(const Allotment__Rank *packed, struct binding *binding)
{
    if (*packed->cpus)
        hwloc_bitmap_sscanf(binding->cpus = hwloc_bitmap_alloc(), packed->cpus);
    if (*packed->memory)
        hwloc_bitmap_sscanf(binding->memory = hwloc_bitmap_alloc(), packed->memory);
    binding->memory_policy = (int)packed->memory_policy;
    strv_extend(&binding->env, packed->env, packed->n_env);
}

void binding_clear(struct binding *binding)
{
    hwloc_bitmap_free(binding->cpus);
    hwloc_bitmap_free(binding->memory);
    strv_clear(&binding->env);
    *binding = (struct binding){0};
}

char *binding_draw(hwloc_topology_t topology, hwloc_const_bitmap_t cpus)
{
    struct parts sockets =
        topology_parts(topology, LEVEL__SOCKET, hwloc_topology_get_topology_cpuset(topology));
    struct buf text = {0};

    VEC_EACH (socket, &sockets.sets) {
        struct parts cores = topology_parts(topology, LEVEL__CORE, *socket);
        bool threaded = cores.sets.count < (size_t)hwloc_bitmap_weight(*socket);

        buf_puts(&text, "[");
        VEC_EACH (core, &cores.sets) {
            buf_puts(&text, threaded && core != cores.sets.items ? "/" : "");
            for (int cpu = hwloc_bitmap_first(*core); cpu >= 0; cpu = hwloc_bitmap_next(*core, cpu))
                buf_puts(&text, hwloc_bitmap_isset(cpus, cpu) ? "#" : ".");
        }
        buf_puts(&text, "]");
        parts_clear(&cores);
    }
    parts_clear(&sockets);
    return buf_take(&text);
}

char *binding_describe(hwloc_topology_t topology, const struct binding *binding)
{
    struct buf text = {0};

    if (binding->cpus) {
        char *list = cpus_format(binding->cpus), *drawing = binding_draw(topology, binding->cpus);

        buf_printf(&text, "CPU%s %s %s", plural(hwloc_bitmap_weight(binding->cpus)), list, drawing);
        free(drawing);
        free(list);
    } else {
        buf_puts(&text, "not bound");
    }
    if (binding->env.count > 0)
        buf_printf(&text, ", %s", binding->env.items[0]);
    return buf_take(&text);
}
