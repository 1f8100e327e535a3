/* Finds a host by any spelling of its name: in any letter case, short or in full. */
#pragma once

#include <stdbool.h>

#include "lib/base/idset.h"
#include "lib/base/map.h"

/* A zeroed one is empty. */
struct name_index {
    struct map whole, labels;
};

void name_index_clear(struct name_index *names);
/* The first host to claim a name keeps it. */
void name_index_add(struct name_index *names, const char *name, uint32_t host);
/* ID_NONE if there is none. */
uint32_t name_index_find(const struct name_index *names, const char *name);

struct host_name {
    char text[256];
};

/* The name in lower case, up to any of `stops`. */
struct host_name names_key(const char *name, const char *stops);
struct host_name this_host_name(void);
/* Whether the name is "localhost" or its address. */
bool names_loopback(const char *name);
