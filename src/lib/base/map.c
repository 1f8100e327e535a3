#include "lib/base/map.h"

#include <string.h>

#include "lib/base/mem.h"

uint64_t hash_bytes(const void *data, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3;
    return hash;
}

static uint64_t hash_name(const char *name)
{
    return hash_bytes(name, strlen(name));
}

static struct map_entry **bucket_of(const struct map *map, uint64_t id)
{
    return &map->buckets[((id ^ id >> 32) * 0x9e3779b97f4a7c15 >> 32) & (map->bucket_count - 1)];
}

/* The link that points to the key's entry, or NULL. */
static struct map_entry **find(const struct map *map, uint64_t id, const char *name)
{
    if (map->count == 0)
        return NULL;
    for (struct map_entry **link = bucket_of(map, id); *link; link = &(*link)->chain)
        if ((*link)->id == id && (*name ? strcmp((*link)->name, name) == 0 : !*(*link)->name))
            return link;
    return NULL;
}

static void chain(struct map *map, struct map_entry *entry)
{
    struct map_entry **bucket = bucket_of(map, entry->id);

    entry->chain = *bucket;
    *bucket = entry;
}

static void grow(struct map *map)
{
    free(map->buckets);
    map->bucket_count = map->bucket_count ? 2 * map->bucket_count : 4;
    map->buckets = xcalloc(map->bucket_count, sizeof(struct map_entry *));
    for (struct map_entry *entry = map->first; entry; entry = entry->next)
        chain(map, entry);
}

static void *get(const struct map *map, uint64_t id, const char *name)
{
    struct map_entry **link = find(map, id, name);

    return link ? (*link)->value : NULL;
}

static void *put(struct map *map, uint64_t id, const char *name, void *value)
{
    struct map_entry **link = find(map, id, name);

    if (link) {
        void *old = (*link)->value;

        (*link)->value = value;
        return old;
    }
    if (map->count == map->bucket_count)
        grow(map);
    size_t size = strlen(name) + 1;
    struct map_entry *entry = xmalloc(sizeof *entry + size);
    *entry = (struct map_entry){.previous = map->last, .id = id, .value = value};
    memcpy(entry->name, name, size);
    *(map->last ? &map->last->next : &map->first) = entry;
    map->last = entry;
    map->count++;
    chain(map, entry);
    return NULL;
}

static void *take(struct map *map, uint64_t id, const char *name)
{
    struct map_entry **link = find(map, id, name);

    if (!link)
        return NULL;
    struct map_entry *entry = *link;
    void *value = entry->value;
    *link = entry->chain;
    *(entry->previous ? &entry->previous->next : &map->first) = entry->next;
    *(entry->next ? &entry->next->previous : &map->last) = entry->previous;
    map->count--;
    free(entry);
    return value;
}

void map_clear(struct map *map, void (*release)(void *value))
{
    struct map old = *map;

    *map = (struct map){0};
    MAP_EACH (entry, &old) {
        if (release)
            release(entry->value);
        free(entry);
    }
    free(old.buckets);
}

void *map_get(const struct map *map, uint64_t id)
{
    return get(map, id, "");
}

void *map_put(struct map *map, uint64_t id, void *value)
{
    return put(map, id, "", value);
}

void *map_remove(struct map *map, uint64_t id)
{
    return take(map, id, "");
}

void *map_get_name(const struct map *map, const char *name)
{
    return get(map, hash_name(name), name);
}

void *map_put_name(struct map *map, const char *name, void *value)
{
    return put(map, hash_name(name), name, value);
}

void *map_remove_name(struct map *map, const char *name)
{
    return take(map, hash_name(name), name);
}
