/* Moves ranks that already run to fewer processors, or back to more. */
#pragma once

#include <hwloc.h>

struct rebinding {
    hwloc_const_bitmap_t bound; /* what the rank was started with */
    hwloc_const_bitmap_t from, to;
};

/* Applies to each thread of this node's ranks, and of whatever they have started, the first change whose
 * `bound` covers it. A thread that its program has pinned keeps those of its processors that are in `to`, or
 * else all. */
void rebind_ranks(hwloc_topology_t topology, const struct rebinding *changes, size_t count);
