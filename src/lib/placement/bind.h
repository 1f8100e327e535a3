/* Gives each of a host's ranks its processors, memory and GPUs. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/placement/topology.h"

struct binding {
    hwloc_bitmap_t cpus;   /* NULL: not bound */
    hwloc_bitmap_t memory; /* NUMA nodes; NULL: the default policy */
    struct strv env;       /* NAME=VALUE entries to set, such as its GPUs */
    int memory_policy;     /* MPOL_*, for set_mempolicy */
    bool exclusive;        /* other jobs are kept off `cpus` */
};

struct bind_request {
    const JobSpec *spec;
    size_t count;          /* the world's ranks on this host */
    const uint32_t *ranks; /* ascending */
    const uint32_t *apps;  /* each one's program; may be NULL if none has a placement of its own */
    const uint32_t *slots; /* each one's number among all ranks that run on this host, from 0 */
    uint32_t host_slots;
    bool shared; /* other jobs use this host too: a rank gets a slot's worth of the free processors */
    VEC(const struct binding *) others; /* if so, those of the ranks that run here now */
    bool spawned;
    const struct strv *env; /* what the ranks will get, for the GPUs that are visible */
};

/* Fills `count` zeroed bindings, each by its program's placement. Programs share processors only if they name
 * the same ones, or if too few are free. `oversubscribed` says that the ranks should yield when idle. */
bool bind_ranks(hwloc_topology_t topology, const struct bind_request *request, struct binding *bindings,
                bool *oversubscribed, struct error *err);
/* Of the processors that bind_ranks() has given each rank, those that it keeps if another launch comes to the
 * host: a slot's worth, or all that were asked for. Fills `count` sets, with NULL for a rank that is not
 * bound. */
void bind_keep(hwloc_topology_t topology, const struct bind_request *request, const struct binding *bindings,
               hwloc_bitmap_t *kept);
void binding_clear(struct binding *binding);
/* To and from the form in which a node hands it to a supervisor. `packed` is on the heap. */
void binding_pack(const struct binding *binding, Allotment__Rank *packed);
void binding_unpack(const Allotment__Rank *packed, struct binding *binding);
/* For --report-bindings. The caller frees it. */
char *binding_describe(hwloc_topology_t topology, const struct binding *binding);
/* The host's cores by socket, with '#' for each hardware thread in `cpus`: "[##/../..][../../..]". */
char *binding_draw(hwloc_topology_t topology, hwloc_const_bitmap_t cpus);
