#include "lib/base/idset.h"

#include <assert.h>

#include "lib/base/buf.h"

enum {
    MAX_CHUNK = 128 /* ranges */
};

/* Where a range is. Behind the last one, `range` is NULL. */
struct place {
    struct idchunk *chunk;
    struct idrange *range;
};

static struct idrange *last_of(const struct idchunk *chunk)
{
    return &chunk->ranges.items[chunk->ranges.count - 1];
}

/* The first range that ends at or after `id`. */
static struct place find(const struct idset *set, uint32_t id)
{
    struct idchunk *chunk = set->chunks.items;

    if (!set->chunks.count || last_of(chunk + set->chunks.count - 1)->last < id)
        return (struct place){0};
    for (size_t left = set->chunks.count; left > 1; left -= left / 2)
        chunk += last_of(chunk + left / 2 - 1)->last < id ? left / 2 : 0;

    struct idrange *range = chunk->ranges.items;
    for (size_t left = chunk->ranges.count; left > 1; left -= left / 2)
        range += range[left / 2 - 1].last < id ? left / 2 : 0;
    return (struct place){chunk, range};
}

static void split(struct idset *set, size_t index)
{
    struct idchunk *chunk = &set->chunks.items[index];
    struct idchunk upper = {
        {xreallocarray(NULL, MAX_CHUNK, sizeof(struct idrange)), MAX_CHUNK / 2, MAX_CHUNK}};

    memcpy(upper.ranges.items, chunk->ranges.items + MAX_CHUNK / 2, MAX_CHUNK / 2 * sizeof(struct idrange));
    chunk->ranges.count = MAX_CHUNK / 2;
    VEC_PUSH(&set->chunks, upper);
    chunk = &set->chunks.items[index + 1];
    memmove(chunk + 1, chunk, (set->chunks.count - index - 2) * sizeof *chunk);
    *chunk = upper;
}

static void insert_before(struct idset *set, struct place place, struct idrange range)
{
    if (!set->chunks.count)
        VEC_PUSH(&set->chunks, (struct idchunk){0});

    struct idchunk *chunk = place.range ? place.chunk : &set->chunks.items[set->chunks.count - 1];
    size_t count = chunk->ranges.count,
           at = place.range ? (size_t)(place.range - chunk->ranges.items) : count;

    VEC_PUSH(&chunk->ranges, range);
    memmove(chunk->ranges.items + at + 1, chunk->ranges.items + at, (count - at) * sizeof range);
    chunk->ranges.items[at] = range;
    if (chunk->ranges.count == MAX_CHUNK)
        split(set, chunk - set->chunks.items);
}

/* Pointers to the ranges before it stay good. */
static void erase(struct idset *set, struct place place)
{
    VEC_REMOVE(&place.chunk->ranges, place.range - place.chunk->ranges.items);
    if (place.chunk->ranges.count)
        return;
    VEC_CLEAR(&place.chunk->ranges);
    VEC_REMOVE(&set->chunks, place.chunk - set->chunks.items);
}

void idset_clear(struct idset *set)
{
    VEC_EACH (chunk, &set->chunks)
        VEC_CLEAR(&chunk->ranges);
    VEC_CLEAR(&set->chunks);
}

void idset_add_range(struct idset *set, uint32_t first, uint32_t last)
{
    assert(first <= last && last < ID_NONE);
    struct place place = find(set, first ? first - 1 : 0);
    struct idrange *range = place.range;

    if (!range || range->first > last + 1) {
        insert_before(set, place, (struct idrange){first, last});
        return;
    }
    if (first < range->first)
        range->first = first;
    while (range->last < last) {
        struct place next = find(set, range->last + 1);
        bool joins = next.range && next.range->first <= last + 1;

        range->last = joins ? next.range->last : last;
        if (joins)
            erase(set, next);
    }
}

void idset_add(struct idset *set, uint32_t id)
{
    idset_add_range(set, id, id);
}

void idset_add_all(struct idset *set, const struct idset *other)
{
    IDSET_EACH_RANGE (range, other)
        idset_add_range(set, range.first, range.last);
}

bool idset_remove(struct idset *set, uint32_t id)
{
    struct place place = find(set, id);
    struct idrange *range = place.range;

    if (!range || range->first > id)
        return false;
    if (range->first == range->last) {
        erase(set, place);
    } else if (id == range->first) {
        range->first++;
    } else if (id == range->last) {
        range->last--;
    } else {
        struct idrange below = {range->first, id - 1};

        range->first = id + 1;
        insert_before(set, place, below);
    }
    return true;
}

bool idset_has(const struct idset *set, uint32_t id)
{
    return id != ID_NONE && idset_next(set, id) == id;
}

bool idset_is_empty(const struct idset *set)
{
    return set->chunks.count == 0;
}

size_t idset_count(const struct idset *set)
{
    size_t count = 0;

    VEC_EACH (chunk, &set->chunks)
        VEC_EACH (range, &chunk->ranges)
            count += (size_t)range->last - range->first + 1;
    return count;
}

size_t idset_range_count(const struct idset *set)
{
    size_t count = 0;

    VEC_EACH (chunk, &set->chunks)
        count += chunk->ranges.count;
    return count;
}

struct idrange idset_next_range(const struct idset *set, uint32_t from)
{
    const struct idrange *range = find(set, from).range;

    if (!range)
        return (struct idrange){ID_NONE, ID_NONE};
    return (struct idrange){range->first > from ? range->first : from, range->last};
}

uint32_t idset_next(const struct idset *set, uint32_t from)
{
    return idset_next_range(set, from).first;
}

uint32_t idset_last(const struct idset *set)
{
    return idset_is_empty(set) ? ID_NONE : last_of(&set->chunks.items[set->chunks.count - 1])->last;
}

char *idset_format(const struct idset *set)
{
    struct buf text = {0};

    IDSET_EACH_RANGE (range, set) {
        buf_printf(&text, "%s%u", text.size ? "," : "", range.first);
        if (range.last > range.first)
            buf_printf(&text, "-%u", range.last);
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
