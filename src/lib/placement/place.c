#include "lib/placement/place.h"

#include "lib/base/words.h"
#include "lib/placement/limits.h"
#include "lib/placement/map_ranks.h"
#include "lib/placement/names.h"
#include "lib/placement/policy.h"

/* What the world has been given so far on a host. */
struct usage {
    uint32_t ranks;
    uint32_t slots, gpus;
    uint32_t threads; /* hardware threads: those of PE=N, or of one processor, for each rank */
};

/* Adjacent apps that are mapped as one run of ranks. */
struct run {
    size_t first, end;
    enum run_turn {
        TURN_EVERY_HOST, /* it needs its count on each host */
        TURN_SIZED,
        TURN_REST, /* it takes what the others leave */
    } turn;
    uint32_t size, *host_of;
};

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
    bool mixed;                  /* its programs are not all mapped by one rule */
    bool count_apart;            /* a count per host is for each program, not for all together */
    struct usage *used;          /* for each host */
    size_t unsized;              /* the apps of TURN_REST that are still to be mapped */
    struct rank_mapping mapping; /* of the current run */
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

uint32_t place_rank_slots(const Placement *placement, const struct place_host *host)
{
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
    struct place_host granted = {.spec = &whole, .shape = host->shape};
    uint32_t widest = 1;

    for (size_t i = 0; i < spec->n_apps; i++) {
        uint32_t slots = place_rank_slots(policy_of_app(spec, i), &granted);

        widest = slots > widest ? slots : widest;
    }
    return least(whole.slots, widest);
}

static bool needs_shape(const Placement *placement, bool counted, const HostSpec *host)
{
    if (placement->map > LEVEL__MACHINE && (placement->per_part || placement->deal == PLACEMENT__DEAL__SPAN ||
                                            placement->order == PLACEMENT__ORDER__BY_PART))
        return true;
    if (host->slots || placement->per_host || placement->per_part)
        return false;
    if (placement->deal == PLACEMENT__DEAL__LIST)
        return placement->counts_cores;
    return !counted || placement->no_oversubscribe || placement->cpus_per_rank > 1;
}

bool place_needs_shape(const JobSpec *spec, const HostSpec *host)
{
    for (size_t i = 0; i < spec->n_apps; i++)
        if (needs_shape(policy_of_app(spec, i), spec->apps[i]->count > 0, host))
            return true;
    return spec->n_apps == 0 && needs_shape(policy_of(spec), false, host);
}

static bool has_quota(const Placement *placement)
{
    return placement->per_host || placement->per_part;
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

/* The hardware threads that a rank needs to itself. */
static uint32_t threads_of(const Placement *placement, const HostShape *shape)
{
    uint32_t units = shape ? policy_units(placement, shape) : 0;

    return (placement->cpus_per_rank ? placement->cpus_per_rank : 1) * (units ? shape->cpus / units : 1);
}

/* What is left of the host's capacity for the current run. Earlier programs may have wider ranks, or
 * narrower.
 */
static uint32_t capacity_left(const struct placing *attempt, uint32_t index)
{
    const Placement *placement = attempt->mapping.placement;
    const struct place_host *host = &attempt->hosts[index];
    const struct usage *used = &attempt->used[index];
    uint32_t slots = host->spec->slots, ranks = busy_on(attempt, index) + used->ranks;
    uint32_t whole = capacity_of(placement, host, slots), each = threads_of(placement, host->shape);

    if (!host->shape || !each || placement->cpus_granted || used->threads == used->ranks * each)
        return remainder_of(whole, ranks);
    return least(least(whole, remainder_of(host->shape->cpus, used->threads) / each),
                 slots ? remainder_of(slots, ranks) : whole);
}

/* The ranks of earlier runs that count against the current run's quota on the host. */
static uint32_t quota_used(const struct placing *attempt, uint32_t host)
{
    return attempt->count_apart ? 0 : attempt->used[host].ranks;
}

/* How many ranks fit beside all that run on the host, if it may be overfilled by `excess` slots. */
static uint32_t free_room(const JobSpec *spec, const struct place_host *host, uint32_t excess)
{
    uint32_t gpus = policy_most_gpus(spec);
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

/* How many more ranks of the current run the host may get. */
static uint32_t room_on(const struct placing *attempt, uint32_t index)
{
    const Placement *placement = attempt->mapping.placement;
    const struct place_host *host = &attempt->hosts[index];
    uint32_t most =
        host->spec->max_slots ? least(host->spec->max_slots, MAX_RANKS_PER_HOST) : MAX_RANKS_PER_HOST;
    const struct usage *used = &attempt->used[index];
    uint32_t quota = quota_of(placement, host);

    if (attempt->mapping.mode == PLACE_SHARED) {
        most = remainder_of(least(most, place_slots(host)), busy_on(attempt, index) + used->slots) /
               place_rank_slots(placement, host);
        if (placement->gpus_per_rank)
            most = least(most, remainder_of(host->gpus, (attempt->idle ? 0 : host->busy_gpus) + used->gpus) /
                                   placement->gpus_per_rank);
    } else {
        most = remainder_of(most, busy_on(attempt, index) + used->ranks);
        if (placement->no_oversubscribe)
            most = least(most, capacity_left(attempt, index));
    }
    if (quota &&
        (!placement->per_host || placement->per_host_is_limit || attempt->mapping.mode != PLACE_ALONE))
        most = least(most, remainder_of(quota, quota_used(attempt, index)));
    if (attempt->alone)
        most = least(most, remainder_of(room_beside_others(attempt, index, quota), used->ranks));
    return host->max_ranks ? least(most, remainder_of(host->max_ranks, used->ranks)) : most;
}

/* Also notes the host's room. `listed` is the job's own entry for the host, or NULL. */
static struct map_target target_on(struct placing *attempt, uint32_t index, const HostSpec *listed)
{
    const Placement *placement = attempt->mapping.placement;
    const struct place_host *host = &attempt->hosts[index];
    struct map_target target = {.host = index, .counted = true, .parts = parts_of(placement, host->shape)};
    bool first_world = attempt->mapping.mode == PLACE_ALONE;

    attempt->mapping.room[index] = room_on(attempt, index);
    target.slots = quota_of(placement, host);
    if (target.slots)
        return target;
    if (listed && listed->slots) {
        target.slots = capacity_of(placement, host, listed->slots);
        return target;
    }
    target.counted = host->spec->slots ? !listed : placement->counts_cores || (!listed && !first_world);
    target.slots = capacity_of(placement, host, host->spec->slots);
    if (attempt->mapping.mode == PLACE_SPAWN && listed)
        return target;
    if (attempt->mapping.mode == PLACE_SHARED)
        target.slots =
            least(attempt->mapping.room[index], placement->cpus_per_rank > 1 ? target.slots : ID_NONE);
    else
        target.slots = capacity_left(attempt, index);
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
    const Placement *placement = policy_of(attempt->spec);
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
    size_t kept = 0;

    if (!has_quota(attempt->mapping.placement))
        return true;
    VEC_EACH (target, &attempt->mapping.targets) {
        uint32_t room = attempt->mapping.room[target->host] + quota_used(attempt, target->host);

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
static uint64_t size_apps(struct placing *attempt, const struct run *run)
{
    uint32_t *sizes = attempt->placed.app_sizes;
    size_t first = run->first, end = run->end;
    uint64_t sum = 0, open = 0;

    for (size_t i = first; i < end; i++) {
        sum += sizes[i];
        open += sizes[i] == 0;
    }
    uint64_t offered = open ? slots_offered(&attempt->mapping) : 0;
    uint64_t sharing = run->turn == TURN_REST ? attempt->unsized : open;
    uint64_t share = sharing && offered > sum + sharing ? (offered - sum) / sharing : 1;

    attempt->unsized -= run->turn == TURN_REST ? open : 0;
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
    if (has_quota(placement))
        return error_hint(err, "ask for fewer ranks, for more on each host or part, or for more hosts%s",
                          placement->per_host_is_limit ? "; -N counts ranks on each host, not hosts" : "");
    if (attempt->mapping.mode == PLACE_SHARED && policy_width(placement) > 1)
        return error_hint(err,
                          "a rank takes the slots of all its %u processors, unless you give --oversubscribe",
                          policy_width(placement));
    if (attempt->mapping.mode == PLACE_SHARED && *attempt->spec->task)
        return error_hint(err, "ask for fewer ranks in a task, or give the batch more slots%s",
                          placement->no_oversubscribe ? "" : " or --oversubscribe");
    if (attempt->mapping.mode == PLACE_SHARED)
        return error_hint(err,
                          "ask for fewer ranks, or give more hosts; a pool takes them by 'tutti pool add'");
    if (placement->no_oversubscribe)
        return error_hint(err, "ask for fewer ranks, or allow oversubscription");
    return error_hint(err,
                      "max_slots or the allocation sets that limit; --oversubscribe lifts an allocation's");
}

/* A run that follows others on the same list of hosts goes on where they have left off. It fills what they
 * leave of a host's slots; where it would start anew, it passes over the fuller hosts while the rest suffice.
 */
static void follow_earlier_runs(struct placing *attempt, uint64_t count)
{
    struct rank_mapping *mapping = &attempt->mapping;
    bool by_quota = has_quota(mapping->placement);
    bool spreads = !by_quota && mapping->placement->deal == PLACEMENT__DEAL__ROUND;
    uint64_t offered = 0;
    uint32_t fewest = UINT32_MAX;
    size_t kept = 0;

    VEC_EACH (target, &mapping->targets) {
        uint32_t slots = attempt->hosts[target->host].spec->slots;

        if (!by_quota && slots && mapping->mode == PLACE_ALONE)
            target->slots = least(target->slots, capacity_left(attempt, target->host));
        fewest = least(fewest, attempt->used[target->host].ranks);
        offered += least(target->slots, target->counted && !spreads ? mapping->room[target->host] : 1);
    }
    VEC_EACH (target, &mapping->targets) {
        bool in_blocks = target->counted && !spreads;
        bool starts_anew = by_quota ? quota_used(attempt, target->host) == 0 : !in_blocks;
        uint32_t offers = least(target->slots, in_blocks ? mapping->room[target->host] : 1);

        if (starts_anew && attempt->used[target->host].ranks > fewest && offered - offers >= count)
            offered -= offers;
        else
            mapping->targets.items[kept++] = *target;
    }
    mapping->targets.count = kept;
}

static void note_usage(struct placing *attempt, const struct run *run)
{
    const Placement *placement = attempt->mapping.placement;

    for (const uint32_t *host = run->host_of; host < run->host_of + run->size; host++) {
        struct usage *used = &attempt->used[*host];

        used->ranks++;
        used->slots += place_rank_slots(placement, &attempt->hosts[*host]);
        used->gpus += placement->gpus_per_rank;
        used->threads += threads_of(placement, attempt->hosts[*host].shape);
    }
    attempt->placed.size += run->size;
}

/* A rank file leaves nothing for a program to choose. */
static const Placement *mapping_policy(const JobSpec *spec, size_t app)
{
    return policy_of(spec)->fixed_hosts ? policy_of(spec) : policy_of_app(spec, app);
}

static bool place_run(struct placing *attempt, struct run *run, struct error *err)
{
    const App *app = attempt->spec->apps[run->first];
    uint32_t before = attempt->placed.size;

    attempt->mapping.placement = mapping_policy(attempt->spec, run->first);
    if (!find_seats(attempt, app, err))
        return false;
    bool follows = attempt->mixed && before > 0 && !app->n_hosts;

    VEC_EACH (target, &attempt->mapping.targets)
        if (follows && has_quota(attempt->mapping.placement))
            target->slots = remainder_of(target->slots, quota_used(attempt, target->host));
    uint64_t count = size_apps(attempt, run);

    if (before + count > MAX_RANKS)
        return error_set(err, "the job is past the limit of %d ranks", MAX_RANKS);
    if (follows && app->count)
        follow_earlier_runs(attempt, count);
    if (!check_quotas(attempt, count, err))
        return false;
    run->host_of = xcalloc(count, sizeof *run->host_of);
    run->size = map_ranks(&attempt->mapping, count, run->host_of);
    if (run->size < count)
        return explain_shortage(attempt, before + count, before + run->size, err);
    note_usage(attempt, run);
    return true;
}

/* Whether an app's ranks simply continue those of the app before it: by one rule, on the same hosts. */
static bool continues_run(const struct placing *attempt, size_t app)
{
    const JobSpec *spec = attempt->spec;
    const Placement *a = mapping_policy(spec, app - 1), *b = mapping_policy(spec, app);
    bool by_parts = a->per_part || a->deal == PLACEMENT__DEAL__SPAN ||
                    a->order == PLACEMENT__ORDER__BY_PART || a->cpus_per_rank > 1;

    if (spec->apps[app - 1]->n_hosts || spec->apps[app]->n_hosts ||
        (attempt->count_apart && (has_quota(a) || has_quota(b))))
        return false;
    if (attempt->mapping.mode == PLACE_SHARED &&
        (policy_width(a) != policy_width(b) || a->gpus_per_rank != b->gpus_per_rank ||
         a->overload != b->overload))
        return false;
    return a->deal == b->deal && a->order == b->order && a->per_part == b->per_part &&
           a->cpus_per_rank == b->cpus_per_rank && policy_unit(a) == policy_unit(b) &&
           (!by_parts || (a->map == b->map && a->map_width == b->map_width));
}

/* The run that begins with the app `first`. Runs that are bound to a count choose their hosts first. */
static struct run find_run(struct placing *attempt, size_t first)
{
    const Placement *placement = mapping_policy(attempt->spec, first);
    struct run run = {.first = first, .end = first, .turn = TURN_SIZED};
    uint64_t sum = 0, open = 0;

    do {
        sum += attempt->placed.app_sizes[run.end];
        open += attempt->spec->apps[run.end]->count == 0;
    } while (++run.end < attempt->spec->n_apps && continues_run(attempt, run.end));
    if (!attempt->mixed || attempt->spec->apps[first]->n_hosts || attempt->host_count == 0)
        return run;
    if (has_quota(placement) && attempt->count_apart) {
        if (open || sum > (uint64_t)quota_of(placement, attempt->hosts) * (attempt->host_count - 1))
            run.turn = TURN_EVERY_HOST;
    } else if (open) {
        run.turn = TURN_REST;
        attempt->unsized += open;
    }
    return run;
}

/* `sizes` holds a count for each app, or 0, and gets those that were chosen. */
static bool try_placing(struct placing attempt, uint32_t *sizes, struct placed *out, struct error *err)
{
    VEC(struct run) runs = {0};
    bool ok = true;

    attempt.placed.app_sizes = sizes;
    attempt.used = xcalloc(attempt.host_count, sizeof *attempt.used);
    attempt.mapping.room = xcalloc(attempt.host_count, sizeof *attempt.mapping.room);
    for (size_t first = 0; first < attempt.spec->n_apps; first = runs.items[runs.count - 1].end)
        VEC_PUSH(&runs, find_run(&attempt, first));
    for (enum run_turn turn = TURN_EVERY_HOST; turn <= TURN_REST; turn++)
        VEC_EACH (run, &runs)
            ok = ok && (run->turn != turn || place_run(&attempt, run, err));
    if (ok && out) {
        *out = attempt.placed;
        uint32_t *next = out->host_of = xcalloc(out->size, sizeof *out->host_of);

        VEC_EACH (run, &runs)
            next = mempcpy(next, run->host_of, run->size * sizeof *next);
    }
    VEC_EACH (run, &runs)
        free(run->host_of);
    VEC_CLEAR(&runs);
    VEC_CLEAR(&attempt.mapping.targets);
    name_index_clear(&attempt.names);
    free(attempt.mapping.room);
    free(attempt.used);
    return ok;
}

/* The first try, which chooses the sizes. Open MPI gives each program the count of -N or ppr to itself, so
 * programs that do not fit within it together are tried again in that way. */
static bool try_first(struct placing *attempt, uint32_t *sizes, struct placed *out, struct error *err)
{
    const JobSpec *spec = attempt->spec;
    const Placement *placement = policy_of(spec);

    for (;;) {
        for (size_t i = 0; i < spec->n_apps; i++)
            sizes[i] = spec->apps[i]->count;
        if (try_placing(*attempt, sizes, out, err))
            return true;
        if (attempt->count_apart || spec->n_apps < 2 || placement->fixed_hosts ||
            !(placement->per_host ? placement->per_host_is_limit : placement->per_part > 0))
            return false;
        attempt->count_apart = attempt->mixed = true;
        *err = (struct error){0};
    }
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
    /* In a pool, the try on an idle one comes first, so that a job's size does not depend on what else runs.
     */
    struct placing attempt = {.spec = spec,
                              .hosts = hosts,
                              .host_count = host_count,
                              .idle = mode == PLACE_SHARED,
                              .mixed = policy_is_mixed(spec) && !policy_of(spec)->fixed_hosts,
                              .mapping = {.placement = policy_of(spec), .mode = mode}};
    uint32_t *sizes = xcalloc(spec->n_apps, sizeof *sizes);

    for (size_t i = 0; i < spec->n_apps; i++)
        attempt.count_apart |= mapping_policy(spec, i)->own_count;
    bool fits = try_first(&attempt, sizes, attempt.idle ? NULL : out, err);

    attempt.idle = false;
    if (fits && (mode != PLACE_SHARED || try_placing(attempt, sizes, out, err))) {
        avoid_others(attempt, out);
        return PLACE_DONE;
    }
    free(sizes);
    return fits ? PLACE_LATER : PLACE_NEVER;
}

void placed_clear(struct placed *placed)
{
    free(placed->host_of);
    free(placed->app_sizes);
    idset_clear(&placed->overlaps);
    *placed = (struct placed){0};
}
