/* How many threads a rank can keep busy. */
#pragma once

#include "lib/placement/bind.h"

/* The cores that the rank at `index` is bound to, or else all, divided among the ranks that share them. No
 * more than its part of `quota`, the CPUs' worth of time that all ranks here have together. At least 1. */
uint32_t core_share(hwloc_topology_t topology, const struct bind_request *request,
                    const struct binding *bindings, size_t index, uint32_t quota);
