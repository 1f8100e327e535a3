/* hwloc reads some fifty files for each processor, which is a seventh of a short launch on a host with two.
 * So a node leaves what it has found in the state directory, for the next one. */
#pragma once

#include "lib/placement/topology.h"

/* As topology_load(). The cgroup and the inherited mask are never taken from the cache. */
hwloc_topology_t topology_cache_load(struct error *err);
