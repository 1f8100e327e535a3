/* Sets of ranks or nodes, kept as sorted ranges. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/map.h"
#include "lib/base/vec.h"

#define ID_NONE UINT32_MAX

struct idrange {
    uint32_t first, last;
};

/* The ranges ascend, and neither touch nor overlap. They lie in short chunks, none of them empty, so that a
 * change stays cheap while thousands of hosts come and go in any order. */
struct idchunk {
    VEC(struct idrange) ranges;
};

struct idset {
    VEC(struct idchunk) chunks;
};

void idset_clear(struct idset *set);
/* Ids are below ID_NONE. */
void idset_add(struct idset *set, uint32_t id);
void idset_add_range(struct idset *set, uint32_t first, uint32_t last);
void idset_add_all(struct idset *set, const struct idset *other);
/* False if `id` was not in the set. */
bool idset_remove(struct idset *set, uint32_t id);
bool idset_has(const struct idset *set, uint32_t id);
bool idset_is_empty(const struct idset *set);
size_t idset_count(const struct idset *set);
size_t idset_range_count(const struct idset *set);
/* The lowest member at or above `from`, or ID_NONE. */
uint32_t idset_next(const struct idset *set, uint32_t from);
/* That member, and the last of those that follow it without a gap. */
struct idrange idset_next_range(const struct idset *set, uint32_t from);
/* The highest member, or ID_NONE. */
uint32_t idset_last(const struct idset *set);
/* Such as "0-3,8". The caller frees it. */
char *idset_format(const struct idset *set);

/* For grouping ids by a text: the set that `map` holds under `name`, made on first use. */
struct idset *idset_in_map(struct map *map, const char *name);
/* Frees a set that is on the heap. Fits map_clear(). */
void idset_free(void *set);

/* A set of one id, for the length of the block. It must not be changed or cleared. */
#define IDSET_OF(id) (&(struct idset){{&(struct idchunk){{&(struct idrange){(id), (id)}, 1, 1}}, 1, 1}})

/* Members may be removed meanwhile. */
#define IDSET_EACH(id, set) \
    for (uint32_t id = idset_next(set, 0); (id) != ID_NONE; (id) = idset_next(set, (id) + 1))

#define IDSET_EACH_RANGE(range, set)                                                \
    for (struct idrange range = idset_next_range(set, 0); (range).first != ID_NONE; \
         (range) = idset_next_range(set, (range).last + 1))
