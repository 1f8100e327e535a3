#include "lib/placement/core_share.h"

uint32_t core_share(hwloc_topology_t topology, const struct bind_request *request,
                    const struct binding *bindings, size_t index, uint32_t quota)
{
    hwloc_const_bitmap_t cpus = bindings[index].cpus;
    size_t cores =
        topology_count(topology, LEVEL__CORE, cpus ? cpus : hwloc_topology_get_topology_cpuset(topology));
    size_t ranks = 1, users = 1; /* on the host, and on these cores */

    for (size_t i = 0; i < request->count; i++) {
        ranks += i != index;
        users += i != index && cpus && bindings[i].cpus && hwloc_bitmap_intersects(cpus, bindings[i].cpus);
    }
    if (request->shared && request->host_slots > ranks)
        ranks = request->host_slots;
    size_t share = cores / (cpus ? users : ranks);
    if (share > quota / ranks)
        share = quota / ranks;
    return share ? share : 1;
}
