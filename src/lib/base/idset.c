#include "lib/base/idset.h"

#include <assert.h>

#include "lib/base/buf.h"

/* The index of the first range that ends at or after `id`. */
static size_t find(const struct idset *set, uint32_t id)
{
    size_t low = 0, high = set->ranges.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (set->ranges.items[middle].last < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert(struct idset *set, size_t at, struct idrange range)
{
    VEC_PUSH(&set->ranges, range);
    memmove(set->ranges.items + at + 1, set->ranges.items + at, (set->ranges.count - 1 - at) * sizeof range);
    set->ranges.items[at] = range;
}

void idset_clear(struct idset *set)
{
    VEC_CLEAR(&set->ranges);
}

void idset_add_range(struct idset *set, uint32_t first, uint32_t last)
{
    assert(first <= last && last < ID_NONE);
    size_t at = find(set, first ? first - 1 : 0);

    if (at == set->ranges.count || set->ranges.items[at].first > last + 1) {
        insert(set, at, (struct idrange){first, last});
        return;
    }
    struct idrange *range = &set->ranges.items[at];
    if (first < range->first)
        range->first = first;
    while (at + 1 < set->ranges.count && range[1].first <= last + 1) {
        range->last = range[1].last;
        VEC_REMOVE(&set->ranges, at + 1);
    }
    if (last > range->last)
        range->last = last;
}

void idset_add(struct idset *set, uint32_t id)
{
    idset_add_range(set, id, id);
}

void idset_add_all(struct idset *set, const struct idset *other)
{
    VEC_EACH (range, &other->ranges)
        idset_add_range(set, range->first, range->last);
}

bool idset_remove(struct idset *set, uint32_t id)
{
    size_t at = find(set, id);

    if (at == set->ranges.count || set->ranges.items[at].first > id)
        return false;
    struct idrange *range = &set->ranges.items[at];
    if (range->first == range->last) {
        VEC_REMOVE(&set->ranges, at);
    } else if (id == range->first) {
        range->first++;
    } else if (id == range->last) {
        range->last--;
    } else {
        struct idrange rest = {id + 1, range->last};

        range->last = id - 1;
        insert(set, at + 1, rest);
    }
    return true;
}

bool idset_has(const struct idset *set, uint32_t id)
{
    return id != ID_NONE && idset_next(set, id) == id;
}

bool idset_is_empty(const struct idset *set)
{
    return set->ranges.count == 0;
}

size_t idset_count(const struct idset *set)
{
    size_t count = 0;

    VEC_EACH (range, &set->ranges)
        count += (size_t)range->last - range->first + 1;
    return count;
}

uint32_t idset_next(const struct idset *set, uint32_t from)
{
    size_t at = find(set, from);

    if (at == set->ranges.count)
        return ID_NONE;
    return set->ranges.items[at].first > from ? set->ranges.items[at].first : from;
}

char *idset_format(const struct idset *set)
{
    struct buf text = {0};

    VEC_EACH (range, &set->ranges) {
        buf_printf(&text, "%s%u", text.size ? "," : "", range->first);
        if (range->last > range->first)
            buf_printf(&text, "-%u", range->last);
    }
    return buf_take(&text);
}

struct idset *idset_in_map(struct map *map, const char *name)
{
    struct idset *set = map_get_name(map, name);

    if (!set) {
        set = xcalloc(1, sizeof *set);
        map_put_name(map, name, set);
    }
    return set;
}

void idset_free(void *set)
{
    idset_clear(set);
    free(set);
}
