#include "lib/placement/cpu_list.h"

#include "lib/placement/limits.h"
#include "lib/placement/number.h"
#include "lib/placement/policy.h"
#include "lib/placement/slotlist.h"

/* Resolves SLOT_ALL. */
static bool check_range(struct idrange *range, const struct parts *parts, Level level, struct error *err)
{
    size_t count = parts->sets.count;

    if (range->last == ID_NONE)
        range->last = count - 1;
    if (range->last < count)
        return true;
    error_set(err, "there is no %s %u: only %zu %s usable there", level_name(level), range->last, count,
              count == 1 ? "is" : "are");
    return error_hint(err, "numbers count from 0, within the processors that tutti may use");
}

static bool add_range(hwloc_topology_t topology, Level unit, hwloc_const_bitmap_t within,
                      struct idrange range, hwloc_bitmap_t cpus, struct error *err)
{
    struct parts units = topology_parts(topology, unit, within);
    bool ok = check_range(&range, &units, unit, err);

    for (uint32_t i = range.first; ok && i <= range.last; i++)
        hwloc_bitmap_or(cpus, cpus, units.sets.items[i]);
    parts_clear(&units);
    return ok;
}

bool cpu_list_logical(hwloc_topology_t topology, Level unit, const char *list, hwloc_bitmap_t cpus,
                      struct error *err)
{
    hwloc_const_bitmap_t host = hwloc_topology_get_topology_cpuset(topology);
    struct parts sockets = topology_parts(topology, LEVEL__SOCKET, host);
    struct slotlist slots = {0};
    bool ok = slotlist_parse(list, &slots, err);

    VEC_EACH (run, &slots.runs) {
        ok = ok && (run->in_socket ? check_range(&run->sockets, &sockets, LEVEL__SOCKET, err)
                                   : add_range(topology, unit, host, run->cpus, cpus, err));
        for (uint32_t i = run->sockets.first; ok && run->in_socket && i <= run->sockets.last; i++)
            ok = add_range(topology, unit, sockets.sets.items[i], run->cpus, cpus, err);
    }
    VEC_CLEAR(&slots.runs);
    parts_clear(&sockets);
    return ok || error_prefix(err, "cannot bind to '%.80s': ", list);
}

bool cpu_list_in_order(hwloc_topology_t topology, Level unit, const char *list, size_t position,
                       hwloc_bitmap_t cpus, struct error *err)
{
    struct number_list numbers = {0};
    bool ok = number_list_parse(list, MAX_CPU_NUMBER, &numbers, err);

    for (size_t i = 0; ok; i = (i + 1) % numbers.ranges.count) {
        struct idrange range = numbers.ranges.items[i];

        if (position <= range.last - range.first) {
            range.last = range.first += position;
            ok = add_range(topology, unit, hwloc_topology_get_topology_cpuset(topology), range, cpus, err);
            break;
        }
        position -= range.last - range.first + 1;
    }
    VEC_CLEAR(&numbers.ranges);
    return ok;
}

bool cpu_list_system(const char *list, const char *noun, hwloc_const_bitmap_t usable, hwloc_bitmap_t cpus,
                     struct error *err)
{
    struct number_list numbers = {0};
    bool ok = number_list_parse(list, MAX_CPU_NUMBER, &numbers, err);

    VEC_EACH (range, &numbers.ranges)
        hwloc_bitmap_set_range(cpus, range->first, (int)range->last);
    VEC_CLEAR(&numbers.ranges);
    if (ok && !hwloc_bitmap_isincluded(cpus, usable)) {
        char *text = cpus_format(usable);

        ok = error_set(err, "cannot bind to %s %.80s: tutti may use only %s", noun, list, text);
        free(text);
    }
    return ok;
}
