/* Shares a host's processors among ranks, by the rules of --map-by, --bind-to and --rank-by. For bind.c. */
#pragma once

#include "lib/placement/topology.h"

struct cpu_partition {
    hwloc_topology_t topology;
    const Placement *placement;
    hwloc_const_bitmap_t usable;
    size_t count;             /* of shares */
    const struct parts *near; /* for each share, the processors to take it from; NULL: as mapped */
    bool must_fit;            /* too few processors for cpus_per_rank is an error */
};

/* Adds `count` sets to `shares`, or none if the ranks are better left unbound. */
bool partition_cpus(const struct cpu_partition *sharing, struct parts *shares, struct error *err);
