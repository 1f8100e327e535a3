/* Maps one run of ranks to a list of hosts. For place.c. */
#pragma once

#include "lib/base/vec.h"
#include "lib/placement/place.h"

/* An entry of the host list. A host that is listed several times has several. */
struct map_target {
    uint32_t host;
    uint32_t slots; /* the ranks that it is meant to get */
    bool counted;   /* else it shares evenly with the others that are not, and `slots` is only a preference */
    uint32_t parts; /* of the level that is mapped by */
    uint32_t given;
};

struct rank_mapping {
    const Placement *placement;
    enum place_mode mode;
    VEC(struct map_target) targets;
    uint32_t *room; /* how many more ranks each host can take */
};

/* Writes the hosts of up to `count` ranks, takes them from `room`, and returns how many found one. */
uint32_t map_ranks(struct rank_mapping *mapping, uint32_t count, uint32_t *host_of);
