/* Hash tables from a number or a string to a pointer, walked in the order of insertion.
 * One table uses one kind of key. Values are borrowed and never NULL. A zeroed table is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    struct map_entry *chain, *previous, *next;
    uint64_t id; /* the key, or the hash of `name` */
    void *value;
    char name[];
};

struct map {
    struct map_entry **buckets, *first, *last;
    size_t count, bucket_count;
};

/* Calls `release`, unless it is NULL, on each value. */
void map_clear(struct map *map, void (*release)(void *value));

/* Each returns the value that the key had, or NULL. */
void *map_get(const struct map *map, uint64_t id);
void *map_put(struct map *map, uint64_t id, void *value);
void *map_remove(struct map *map, uint64_t id);
void *map_get_name(const struct map *map, const char *name);
void *map_put_name(struct map *map, const char *name, void *value);
void *map_remove_name(struct map *map, const char *name);

/* Not for secrets, or for keys that an adversary picks. */
uint64_t hash_bytes(const void *data, size_t size);

/* The current entry, and no other, may be removed meanwhile. */
#define MAP_EACH(entry, map)                                    \
    for (struct map_entry *entry = (map)->first, *entry##_next; \
         (entry) && (entry##_next = (entry)->next, 1); (entry) = entry##_next)
