/* Finds a host by any spelling of its name: in any letter case, short or in full. */
#pragma once

#include <stdbool.h>

#include "base/idset.h"
#include "base/map.h"

/* A zeroed one is empty. */
struct names {
    struct map whole, labels;
};

void names_clear(struct names *names);
/* The first host to claim a name keeps it. */
void names_add(struct names *names, const char *name, uint32_t host);
/* ID_NONE if there is none. */
uint32_t names_find(const struct names *names, const char *name);

struct host_name {
    char text[256];
};

struct host_name this_host_name(void);
/* Whether the name is "localhost" or its address. */
bool names_loopback(const char *name);
bool names_this_host(const char *name);
