#include "lib/placement/place.h"

#include "lib/base/words.h"
#include "lib/placement/limits.h"
#include "lib/placement/map_ranks.h"
#include "lib/placement/names.h"
#include "lib/placement/policy.h"

/* One try at placing a world. */
struct placing {
    const JobSpec *spec;
    const struct place_host *hosts;
    size_t host_count;
    bool idle; /* as if no rank ran now */
    /* To keep out of other launches' way: the ranks that each host would get without them, and by how many
     * slots a host may be overfilled. NULL to ignore them. */
    const uint32_t *alone;
    uint32_t excess;
    struct name_index names;
    uint32_t *taken; /* by this world, on each host */
    struct rank_mapping mapping;
    struct placed placed;
};

static uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static uint32_t remainder_of(uint32_t whole, uint32_t used)
{
    return whole > used ? whole - used : 0;
}

uint32_t place_slots(const struct place_host *host)
{
    uint32_t cores = host->shape && host->shape->cores ? host->shape->cores : 1;

    return host->spec->slots ? host->spec->slots : cores;
}

uint32_t place_rank_slots(const JobSpec *spec, const struct place_host *host)
{
    const Placement *placement = policy_of(spec);
    uint32_t width = policy_width(placement), slots = place_slots(host);
    uint32_t units = host->shape ? policy_units(placement, host->shape) : 0;

    if (width <= 1 || units == 0 || placement->cpus_granted || placement->overload ||
        placement->oversubscribe)
        return 1;
    if (width > units)
        return slots + 1;
    if (slots > units)
        return (uint32_t)(((uint64_t)width * slots + units - 1) / units);
    return least(slots, (width + units / slots - 1) / (units / slots));
}

static uint32_t granted_slots(const struct place_host *host)
{
    return host->spec->granted_slots ? host->spec->granted_slots : place_slots(host);
}

uint32_t place_granted_rank_slots(const JobSpec *spec, const struct place_host *host)
{
    HostSpec whole = {.slots = granted_slots(host)};

    return least(whole.slots,
                 place_rank_slots(spec, &(struct place_host){.spec = &whole, .shape = host->shape}));
}

bool place_needs_shape(const JobSpec *spec, const HostSpec *host)
{
    const Placement *placement = policy_of(spec);
    bool counted = spec->n_apps > 0;

    if (placement->map > LEVEL__MACHINE && (placement->per_part || placement->deal == PLACEMENT__DEAL__SPAN ||
                                            placement->order == PLACEMENT__ORDER__BY_PART))
        return true;
    if (host->slots || placement->per_host || placement->per_part || placement->deal == PLACEMENT__DEAL__LIST)
        return false;
    for (size_t i = 0; i < spec->n_apps; i++)
        counted &= spec->apps[i]->count > 0;
    return !counted || placement->no_oversubscribe || placement->cpus_per_rank > 1;
}

static uint32_t parts_of(const Placement *placement, const HostShape *shape)
{
    uint32_t parts = shape && (size_t)placement->map < shape->n_parts ? shape->parts[placement->map] : 1;

    parts /= policy_mapped(placement).width;
    return parts ? parts : 1;
}

/* The ranks that --ppn or ppr give each host, or 0. */
static uint32_t quota_of(const Placement *placement, const struct place_host *host)
{
    uint64_t by_parts = (uint64_t)placement->per_part * parts_of(placement, host->shape);

    return placement->per_host ? placement->per_host
                               : (uint32_t)(by_parts < MAX_RANKS ? by_parts : MAX_RANKS);
}

/* How many ranks the host's processors hold. Where its slots are counted, only PE=N can lower that. */
static uint32_t capacity_of(const Placement *placement, const struct place_host *host, uint32_t slots)
{
    uint32_t each = placement->cpus_per_rank && !placement->cpus_granted ? placement->cpus_per_rank : 1;

    if (!host->shape)
        return slots ? slots : MAX_RANKS_PER_HOST;
    bool within_parts = each > 1 && placement->map > LEVEL__MACHINE && placement->map < LEVEL__CORE;
    uint32_t parts = within_parts ? parts_of(placement, host->shape) : 1;
    uint32_t cpus = policy_units(placement, host->shape) / parts;
    uint32_t fit = cpus >= each ? cpus / each * parts : 1;

    if (!slots)
        return fit;
    return each > 1 ? least(slots, fit) : slots;
}

static uint32_t busy_on(const struct placing *attempt, uint32_t host)
{
    return attempt->idle ? 0 : attempt->hosts[host].busy;
}

/* How many ranks fit beside all that run on the host, if it may be overfilled by `excess` slots. */
static uint32_t free_room(const JobSpec *spec, const struct place_host *host, uint32_t excess)
{
    uint32_t gpus = policy_of(spec)->gpus_per_rank;
    uint32_t room = remainder_of(granted_slots(host) + excess, host->others.slots + host->busy) /
                    place_granted_rank_slots(spec, host);

    if (!gpus || !host->gpus)
        return room;
    return least(room, remainder_of(host->gpus, host->busy_gpus + (excess ? 0 : host->others.gpus)) / gpus);
}

static uint32_t room_beside_others(const struct placing *attempt, uint32_t index, uint32_t quota)
{
    const struct place_host *host = &attempt->hosts[index];
    uint32_t room = free_room(attempt->spec, host, attempt->excess), alone = attempt->alone[index];

    if (quota) /* no host makes up for another */
        room = least(room, alone > quota ? alone : quota);
    return host->others.slots || room > alone ? room : alone;
}

static uint32_t room_on(const struct placing *attempt, uint32_t index)
{
    const Placement *placement = attempt->mapping.placement;
    const struct place_host *host = &attempt->hosts[index];
    uint32_t most =
        host->spec->max_slots ? least(host->spec->max_slots, MAX_RANKS_PER_HOST) : MAX_RANKS_PER_HOST;
    uint32_t quota = quota_of(placement, host);

    if (attempt->mapping.mode == PLACE_SHARED)
        most = least(most, place_slots(host));
    else if (placement->no_oversubscribe)
        most = least(most, capacity_of(placement, host, host->spec->slots));
    most = remainder_of(most, busy_on(attempt, index));
    if (attempt->mapping.mode == PLACE_SHARED)
        most /= place_rank_slots(attempt->spec, host);
    if (attempt->mapping.mode == PLACE_SHARED && placement->gpus_per_rank)
        most = least(most, remainder_of(host->gpus, attempt->idle ? 0 : host->busy_gpus) /
                               placement->gpus_per_rank);
    if (quota &&
        (!placement->per_host || placement->per_host_is_limit || attempt->mapping.mode != PLACE_ALONE))
        most = least(most, quota);
    if (attempt->alone)
        most = least(most, room_beside_others(attempt, index, quota));
    return host->max_ranks ? least(most, host->max_ranks) : most;
}

/* `listed` is the job's own entry for the host, or NULL. */
static struct map_target target_on(const struct placing *attempt, uint32_t index, const HostSpec *listed)
{
    const Placement *placement = attempt->mapping.placement;
    const struct place_host *host = &attempt->hosts[index];
    struct map_target target = {.host = index, .counted = true, .parts = parts_of(placement, host->shape)};
    bool first_world = attempt->mapping.mode == PLACE_ALONE;

    target.slots = quota_of(placement, host);
    if (target.slots)
        return target;
    if (listed && listed->slots) {
        target.slots = capacity_of(placement, host, listed->slots);
        return target;
    }
    target.counted = !listed && (host->spec->slots || !first_world);
    target.slots = capacity_of(placement, host, host->spec->slots);
    if (attempt->mapping.mode == PLACE_SPAWN && listed)
        return target;
    if (attempt->mapping.mode == PLACE_SHARED)
        target.slots =
            least(attempt->mapping.room[index], placement->cpus_per_rank > 1 ? target.slots : ID_NONE);
    else
        target.slots = remainder_of(target.slots, busy_on(attempt, index) + attempt->taken[index]);
    return target;
}

static uint32_t find_host(struct placing *attempt, const char *name)
{
    if (attempt->names.whole.count == 0) {
        for (uint32_t i = 0; i < attempt->host_count; i++)
            name_index_add(&attempt->names, attempt->hosts[i].spec->name, i);
        for (uint32_t i = 0; i < attempt->host_count; i++)
            for (size_t k = 0; k < attempt->hosts[i].name_count; k++)
                name_index_add(&attempt->names, attempt->hosts[i].names[k], i);
    }
    return name_index_find(&attempt->names, name);
}

/* In a pool, hosts that later apps name come last, so that they keep their slots for those apps. */
static void seat_everywhere(struct placing *attempt, const App *current)
{
    struct idset named = {0};

    for (size_t i = attempt->spec->n_apps;
         attempt->mapping.mode == PLACE_SHARED && attempt->spec->apps[--i] != current;) {
        const App *app = attempt->spec->apps[i];

        for (size_t k = 0; k < app->n_hosts; k++)
            if (find_host(attempt, app->hosts[k]->name) != ID_NONE)
                idset_add(&named, find_host(attempt, app->hosts[k]->name));
    }
    attempt->mapping.targets.count = 0;
    for (uint32_t host = 0; host < attempt->host_count; host++)
        if (!idset_has(&named, host))
            VEC_PUSH(&attempt->mapping.targets, target_on(attempt, host, NULL));
    IDSET_EACH (host, &named)
        VEC_PUSH(&attempt->mapping.targets, target_on(attempt, host, NULL));
    idset_clear(&named);
}

/* A list for the whole job may name spares and hosts that were lost, unless it pins each rank. */
static bool find_seats(struct placing *attempt, const App *app, struct error *err)
{
    const Placement *placement = attempt->mapping.placement;
    HostSpec *const *listed = app->n_hosts ? app->hosts : placement->hosts;
    size_t count = app->n_hosts ? app->n_hosts : placement->n_hosts;
    bool may_be_gone = !app->n_hosts && !placement->n_rank_cpus && attempt->mapping.mode == PLACE_ALONE;

    attempt->mapping.targets.count = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t host = find_host(attempt, listed[i]->name);

        if (host != ID_NONE)
            VEC_PUSH(&attempt->mapping.targets, target_on(attempt, host, listed[i]));
        else if (!may_be_gone)
            return error_set(err, "the host %s is not among those that are up for this job", listed[i]->name);
    }
    if (attempt->mapping.targets.count < count || count == 0)
        seat_everywhere(attempt, app);
    return true;
}

/* Under --ppn and ppr a host takes its whole share or none. In a pool it may have room later. */
static bool check_quotas(struct placing *attempt, uint32_t count, struct error *err)
{
    const Placement *placement = attempt->mapping.placement;
    size_t kept = 0;

    if (!placement->per_host && !placement->per_part)
        return true;
    VEC_EACH (target, &attempt->mapping.targets) {
        uint32_t room = attempt->mapping.room[target->host] + attempt->taken[target->host];

        if (room >= least(target->slots, count)) {
            attempt->mapping.targets.items[kept++] = *target;
        } else if (attempt->mapping.mode == PLACE_ALONE && !attempt->alone) {
            error_set(err, "%u ranks are to run on %s, which has only %u slot%s", target->slots,
                      attempt->hosts[target->host].spec->name, room, plural(room));
            return error_hint(
                err, "ask for fewer on each host; in an allocation, --oversubscribe lifts the limit");
        }
    }
    attempt->mapping.targets.count = kept;
    return true;
}

static uint64_t slots_offered(const struct rank_mapping *mapping)
{
    uint64_t slots = 0;

    VEC_EACH (target, &mapping->targets)
        slots += target->counted || mapping->placement->deal != PLACEMENT__DEAL__LIST ? target->slots : 1;
    return slots;
}

/* Apps without a count share the slots that the others leave, or each go round a list once. Returns the sum.
 */
static uint64_t size_apps(struct placing *attempt, size_t first, size_t end)
{
    uint32_t *sizes = attempt->placed.app_sizes;
    uint64_t sum = 0, open = 0;

    for (size_t i = first; i < end; i++) {
        sum += sizes[i];
        open += sizes[i] == 0;
    }
    uint64_t offered = open ? slots_offered(&attempt->mapping) : 0;
    uint64_t share = open && offered > sum + open ? (offered - sum) / open : 1;

    if (attempt->mapping.placement->deal == PLACEMENT__DEAL__LIST &&
        !attempt->mapping.placement->n_rank_cpus && offered)
        share = offered;

    for (size_t i = first; i < end; i++)
        if (sizes[i] == 0)
            sizes[i] = (uint32_t)(share <= MAX_RANKS ? share : MAX_RANKS + 1);
    return sum + open * share;
}

static bool explain_shortage(const struct placing *attempt, uint32_t wanted, uint32_t fit, struct error *err)
{
    const Placement *placement = attempt->mapping.placement;
    size_t hosts = attempt->mapping.targets.count;

    if (fit == hosts * (uint64_t)MAX_RANKS_PER_HOST && hosts > 0)
        return error_set(err, "%u ranks are past the limit of %d on each host", wanted, MAX_RANKS_PER_HOST);
    bool counts_gpus = attempt->mapping.mode == PLACE_SHARED && placement->gpus_per_rank;
    error_set(err, "%u rank%s asked for, but there are slots%s for only %u", wanted,
              wanted == 1 ? " is" : "s are", counts_gpus ? " with GPUs" : "", fit);
    if (counts_gpus)
        return error_hint(err, "ask for fewer ranks or GPUs, or check CUDA_VISIBLE_DEVICES and its kin");
    if (placement->per_host || placement->per_part)
        return error_hint(err, "ask for fewer ranks, for more on each host or part, or for more hosts");
    if (attempt->mapping.mode == PLACE_SHARED && policy_width(placement) > 1)
        return error_hint(err,
                          "a rank takes the slots of all its %u processors, unless you give --oversubscribe",
                          policy_width(placement));
    if (attempt->mapping.mode == PLACE_SHARED)
        return error_hint(err, "ask for fewer ranks, or add hosts with 'tutti pool add'");
    if (placement->no_oversubscribe)
        return error_hint(err, "ask for fewer ranks, or allow oversubscription");
    return error_hint(err,
                      "max_slots or the allocation sets that limit; --oversubscribe lifts an allocation's");
}

/* Apps that use the same hosts are mapped as one run of ranks. */
static bool place_apps(struct placing *attempt, size_t first, size_t end, struct error *err)
{
    struct placed *placed = &attempt->placed;

    if (!find_seats(attempt, attempt->spec->apps[first], err))
        return false;
    uint64_t count = size_apps(attempt, first, end);

    if (placed->size + count > MAX_RANKS)
        return error_set(err, "the job is past the limit of %d ranks", MAX_RANKS);
    if (!check_quotas(attempt, count, err))
        return false;
    placed->host_of = xreallocarray(placed->host_of, placed->size + count, sizeof *placed->host_of);
    uint32_t mapped = map_ranks(&attempt->mapping, count, placed->host_of + placed->size);

    if (mapped < count)
        return explain_shortage(attempt, placed->size + count, placed->size + mapped, err);
    while (mapped--)
        attempt->taken[placed->host_of[placed->size++]]++;
    return true;
}

/* `sizes` holds a count for each app, or 0, and gets those that were chosen. */
static bool try_placing(struct placing attempt, uint32_t *sizes, struct placed *out, struct error *err)
{
    const JobSpec *spec = attempt.spec;
    bool ok = true;

    attempt.placed.app_sizes = sizes;
    attempt.taken = xcalloc(attempt.host_count, sizeof *attempt.taken);
    attempt.mapping.room = xcalloc(attempt.host_count, sizeof *attempt.mapping.room);
    for (uint32_t host = 0; host < attempt.host_count; host++)
        attempt.mapping.room[host] = room_on(&attempt, host);
    for (size_t first = 0, end = 1; ok && first < spec->n_apps; first = end++) {
        while (end < spec->n_apps && !spec->apps[first]->n_hosts && !spec->apps[end]->n_hosts)
            end++;
        ok = place_apps(&attempt, first, end, err);
    }
    if (ok && out)
        *out = attempt.placed;
    else
        free(attempt.placed.host_of);
    VEC_CLEAR(&attempt.mapping.targets);
    name_index_clear(&attempt.names);
    free(attempt.mapping.room);
    free(attempt.taken);
    return ok;
}

/* Fills in `overlaps`. Returns the number of ranks on each host, which the caller frees. */
static uint32_t *find_overlaps(const struct placing *attempt, struct placed *placed)
{
    uint32_t *counts = xcalloc(attempt->host_count, sizeof *counts);

    for (uint32_t rank = 0; rank < placed->size; rank++)
        counts[placed->host_of[rank]]++;
    idset_clear(&placed->overlaps);
    for (uint32_t i = 0; i < attempt->host_count; i++)
        if (attempt->hosts[i].others.slots && counts[i] > free_room(attempt->spec, &attempt->hosts[i], 0))
            idset_add(&placed->overlaps, i);
    return counts;
}

/* If the world overlaps other launches, places it again, with its size, so that the fullest host is
 * overfilled as little as can be. */
static void avoid_others(struct placing attempt, struct placed *placed)
{
    uint32_t low = 0, high = 0; /* the least excess that does is below `high`, if any is */

    for (size_t i = 0; i < attempt.host_count; i++)
        if (attempt.hosts[i].others.slots && attempt.hosts[i].others.slots >= high)
            high = attempt.hosts[i].others.slots + 1;
    if (high == 0)
        return;
    uint32_t *alone = find_overlaps(&attempt, placed);
    bool moves = !idset_is_empty(&placed->overlaps) && !attempt.mapping.placement->fixed_hosts;

    for (attempt.alone = alone; moves && low < high; attempt.excess = low + (high - low) / 2) {
        struct placed moved;
        struct error ignored;

        if (try_placing(attempt, placed->app_sizes, &moved, &ignored)) {
            free(placed->host_of);
            placed->host_of = moved.host_of;
            high = attempt.excess;
        } else {
            low = attempt.excess + 1;
        }
    }
    free(find_overlaps(&attempt, placed));
    free(alone);
}

enum place_result place_world(const JobSpec *spec, const struct place_host *hosts, size_t host_count,
                              enum place_mode mode, struct placed *out, struct error *err)
{
    struct placing now = {.spec = spec,
                          .hosts = hosts,
                          .host_count = host_count,
                          .mapping = {.placement = policy_of(spec), .mode = mode}};
    struct placing idle = now;
    uint32_t *sizes = xcalloc(spec->n_apps, sizeof *sizes);
    enum place_result result = PLACE_NEVER;

    idle.idle = true;
    for (size_t i = 0; i < spec->n_apps; i++)
        sizes[i] = spec->apps[i]->count;
    /* The try on an idle pool comes first, so that a job's size does not depend on what else runs. */
    if (mode != PLACE_SHARED || try_placing(idle, sizes, NULL, err)) {
        if (try_placing(now, sizes, out, err)) {
            avoid_others(now, out);
            return PLACE_DONE;
        }
        result = mode == PLACE_SHARED ? PLACE_LATER : PLACE_NEVER;
    }
    free(sizes);
    return result;
}

void placed_clear(struct placed *placed)
{
    free(placed->host_of);
    free(placed->app_sizes);
    idset_clear(&placed->overlaps);
    *placed = (struct placed){0};
}
