#include "head/exchange/index.h"

#include "lib/base/mem.h"

bool index_add(struct map *index, const char *key, void *item)
{
    struct map *set = map_get_name(index, key);

    if (!set) {
        set = xcalloc(1, sizeof *set);
        map_put_name(index, key, set);
    }
    return !map_put(set, (uintptr_t)item, item);
}

void index_remove(struct map *index, const char *key, const void *item)
{
    struct map *set = map_get_name(index, key);

    if (set && map_remove(set, (uintptr_t)item) && !set->count) {
        map_clear(set, NULL);
        free(map_remove_name(index, key));
    }
}

const struct map *index_get(const struct map *index, const char *key)
{
    static const struct map empty;
    const struct map *set = map_get_name(index, key);

    return set ? set : &empty;
}
