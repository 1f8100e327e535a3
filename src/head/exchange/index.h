/* A map from a text to the set of items that are filed under it. A set is a struct map whose values are the
 * items, oldest first. It exists only while it has one, so an index without items needs only map_clear(). */
#pragma once

#include <stdbool.h>

#include "lib/base/map.h"

/* False if it was there already. */
bool index_add(struct map *index, const char *key, void *item);
void index_remove(struct map *index, const char *key, const void *item);
/* Never NULL. MAP_EACH may remove the current item from it, even the last. */
const struct map *index_get(const struct map *index, const char *key);
