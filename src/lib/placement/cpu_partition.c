#include "lib/placement/cpu_partition.h"

#include "lib/base/words.h"
#include "lib/placement/policy.h"

/* A part of the host that ranks are mapped to. */
struct area {
    hwloc_bitmap_t cpus;
    struct parts pieces; /* what ranks are bound to */
    size_t ranks;        /* mapped here */
    size_t served;
};

struct board {
    const struct cpu_partition *sharing;
    struct rank_extent cut; /* each share, from its area; a width of 0 splits the area evenly */
    VEC(struct area) areas;
    size_t *area_of; /* for each share */
};

static size_t count_parts(const struct cpu_partition *sharing, Level level)
{
    return topology_count(sharing->topology, level, sharing->usable);
}

static struct rank_extent choose_cut(const struct cpu_partition *sharing)
{
    const Placement *placement = sharing->placement;
    Level unit = policy_unit(placement);
    uint32_t each = placement->cpus_per_rank;
    size_t needed = each * sharing->count;

    if (each && placement->cpus_granted && needed > count_parts(sharing, unit))
        unit = LEVEL__THREAD; /* to a batch system, a hardware thread is often a CPU */
    if (each && !(placement->cpus_granted && needed > count_parts(sharing, unit)))
        return (struct rank_extent){unit, each};
    if (placement->bind || (placement->map > LEVEL__MACHINE && !sharing->near))
        return policy_bound(placement);
    return (struct rank_extent){policy_unit(placement), 0};
}

/* Takes `cpus`. */
static void add_area(struct board *board, hwloc_bitmap_t cpus)
{
    hwloc_bitmap_t usable = hwloc_bitmap_alloc();

    hwloc_bitmap_and(usable, cpus, board->sharing->usable);
    struct area area = {.cpus = cpus,
                        .pieces = topology_parts(board->sharing->topology, board->cut.level, usable)};

    hwloc_bitmap_free(usable);
    VEC_PUSH(&board->areas, area);
}

static void map_near(struct board *board)
{
    for (size_t i = 0; i < board->sharing->count; i++) {
        hwloc_const_bitmap_t near = board->sharing->near->sets.items[i];
        size_t area = 0;

        while (area < board->areas.count && !hwloc_bitmap_isequal(board->areas.items[area].cpus, near))
            area++;
        if (area == board->areas.count)
            add_area(board, hwloc_bitmap_dup(near));
        board->area_of[i] = area;
        board->areas.items[area].ranks++;
    }
}

static void add_mapped_areas(struct board *board)
{
    struct rank_extent mapped = policy_mapped(board->sharing->placement);
    size_t width = mapped.width;
    bool too_small =
        mapped.level >= LEVEL__CORE && board->cut.level == mapped.level && board->cut.width > width;
    struct parts parts = topology_parts(board->sharing->topology, too_small ? LEVEL__MACHINE : mapped.level,
                                        board->sharing->usable);

    for (size_t first = 0; first < parts.sets.count && (first == 0 || first + width <= parts.sets.count);
         first += width) {
        hwloc_bitmap_t cpus = hwloc_bitmap_alloc();

        for (size_t i = first; i < first + width && i < parts.sets.count; i++)
            hwloc_bitmap_or(cpus, cpus, parts.sets.items[i]);
        add_area(board, cpus);
    }
    parts_clear(&parts);
}

static bool has_room(const struct board *board, const struct area *area)
{
    return (area->ranks + 1) * board->cut.width <= area->pieces.sets.count;
}

/* Goes round-robin over the areas, and skips those that are full while another is not. */
static void map_round(struct board *board)
{
    size_t areas = board->areas.count, per_part = board->sharing->placement->per_part, next = 0;
    bool all_full = false;

    for (size_t i = 0; areas > 0 && i < board->sharing->count; i++) {
        size_t skipped = 0;

        while (!per_part && !all_full && !has_room(board, &board->areas.items[(next + skipped) % areas]))
            all_full = ++skipped == areas;
        size_t area = (per_part ? i / per_part : next + skipped) % areas;

        board->area_of[i] = area;
        board->areas.items[area].ranks++;
        next = area + 1;
    }
}

static bool check_areas(const struct board *board, struct error *err)
{
    const Placement *placement = board->sharing->placement;
    bool strict = placement->cpus_per_rank && board->sharing->must_fit;

    VEC_EACH (area, &board->areas) {
        size_t pieces = area->pieces.sets.count;

        if (pieces == 0)
            return error_set(err, "cannot bind to %ss: hwloc finds none", level_name(board->cut.level));
        if (strict && area->ranks * board->cut.width > pieces) {
            error_set(err, "cannot give %zu rank%s %u %ss each: the %s has %zu", area->ranks,
                      plural(area->ranks), board->cut.width, level_name(board->cut.level),
                      level_name(board->areas.count > 1 ? placement->map : LEVEL__MACHINE), pieces);
            return error_hint(err,
                              "ask for fewer, count hardware threads (--use-hwthread-cpus), or let ranks "
                              "share (--oversubscribe)");
        }
    }
    return true;
}

static hwloc_bitmap_t next_share(const struct board *board, struct area *area)
{
    size_t pieces = area->pieces.sets.count, turn = area->served++;
    size_t first = turn * board->cut.width, end = first + board->cut.width;
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();

    if (board->cut.width == 0 && area->ranks <= pieces) {
        first = turn * pieces / area->ranks;
        end = (turn + 1) * pieces / area->ranks;
    } else if (board->cut.width == 0 || board->cut.width > pieces) {
        end = first + pieces;
    }
    for (size_t i = first; i < end; i++)
        hwloc_bitmap_or(cpus, cpus, area->pieces.sets.items[i % pieces]);
    return cpus;
}

struct ranked {
    size_t turn, part, mapped;
    hwloc_bitmap_t cpus;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;

    if (a->turn != b->turn)
        return a->turn < b->turn ? -1 : 1;
    if (a->part != b->part)
        return a->part < b->part ? -1 : 1;
    return a->mapped < b->mapped ? -1 : 1;
}

/* Orders the shares round the parts of `level`; by core or thread, they go in topology order. */
static void renumber(const struct cpu_partition *sharing, Level level, struct parts *shares)
{
    struct parts parts = topology_parts(sharing->topology, level, sharing->usable);
    struct ranked *ranked = xcalloc(shares->sets.count, sizeof *ranked);
    size_t *turns = xcalloc(parts.sets.count + 1, sizeof *turns);

    for (size_t i = 0; i < shares->sets.count; i++) {
        size_t part = 0;

        while (part < parts.sets.count &&
               !hwloc_bitmap_intersects(parts.sets.items[part], shares->sets.items[i]))
            part++;
        ranked[i] = (struct ranked){level >= LEVEL__CORE ? 0 : turns[part]++, part, i, shares->sets.items[i]};
    }
    qsort(ranked, shares->sets.count, sizeof *ranked, compare_ranked);
    for (size_t i = 0; i < shares->sets.count; i++)
        shares->sets.items[i] = ranked[i].cpus;
    free(turns);
    free(ranked);
    parts_clear(&parts);
}

/* A rank that is bound to a part larger than its area or its PE=N gets all of that part. */
static void widen(const struct cpu_partition *sharing, struct parts *shares)
{
    struct parts parts = topology_parts(sharing->topology, sharing->placement->bind, sharing->usable);

    VEC_EACH (share, &shares->sets)
        VEC_EACH (part, &parts.sets)
            if (hwloc_bitmap_intersects(*share, *part))
                hwloc_bitmap_or(*share, *share, *part);
    parts_clear(&parts);
}

static void cut_shares(struct board *board, struct parts *shares)
{
    const struct cpu_partition *sharing = board->sharing;
    const Placement *placement = sharing->placement;

    for (size_t i = 0; board->areas.count > 0 && i < sharing->count; i++)
        VEC_PUSH(&shares->sets, next_share(board, &board->areas.items[board->area_of[i]]));
    if (placement->rank_by && !sharing->near)
        renumber(sharing, placement->rank_by, shares);
    if (placement->bind && !(placement->bind == LEVEL__CORE && placement->cpus_per_rank))
        widen(sharing, shares);
}

bool partition_cpus(const struct cpu_partition *sharing, struct parts *shares, struct error *err)
{
    const Placement *placement = sharing->placement;
    struct board board = {.sharing = sharing, .cut = choose_cut(sharing)};
    bool asked = placement->bind || (placement->cpus_per_rank && board.cut.width == placement->cpus_per_rank);

    if (!asked && !sharing->near && sharing->count > count_parts(sharing, policy_unit(placement)))
        return true;
    board.area_of = xcalloc(sharing->count, sizeof *board.area_of);
    if (sharing->near) {
        map_near(&board);
    } else {
        add_mapped_areas(&board);
        map_round(&board);
    }
    bool ok = board.areas.count > 0 ||
              error_set(err, "cannot map by %s: hwloc finds none", level_name(placement->map));

    ok = ok && check_areas(&board, err);
    if (ok)
        cut_shares(&board, shares);
    VEC_EACH (area, &board.areas) {
        hwloc_bitmap_free(area->cpus);
        parts_clear(&area->pieces);
    }
    VEC_CLEAR(&board.areas);
    free(board.area_of);
    return ok;
}
