/* One node's copy of a world's key-value space. A zeroed one is empty. */
#pragma once

#include <stdbool.h>

#include "lib/base/buf.h"
#include "lib/base/map.h"

/* What a node's ranks may put between two barriers, and what a space may hold. */
enum {
    PMI_MAX_UNSENT = 64 << 20,
    PMI_MAX_SPACE = 1 << 30,
};

struct pmi_space {
    struct map values;
    size_t bytes;
    struct buf unsent; /* each key and each value, with its NUL */
};

void pmi_space_clear(struct pmi_space *space);
const char *pmi_space_get(const struct pmi_space *space, const char *key);
/* For this node only, at once. */
void pmi_space_set(struct pmi_space *space, const char *key, const char *value);
/* A new key can be read on this node at once. An old one keeps its value until the barrier, since slower
 * ranks may still read it. False if there is no room. */
bool pmi_space_put(struct pmi_space *space, const char *key, const char *value);
/* Takes in what the nodes had in `unsent`, end to end. */
void pmi_space_merge(struct pmi_space *space, const uint8_t *data, size_t size);
