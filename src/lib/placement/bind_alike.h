/* Binds ranks that have one placement. What bind.c offers to bind_programs.c. */
#pragma once

#include "lib/placement/bind.h"

struct bind_terms {
    const Placement *placement;
    hwloc_const_bitmap_t within; /* the processors that other programs leave to these ranks; NULL: all */
    size_t first;                /* the entries of a list of CPUs that other programs have used */
    size_t gpus;                 /* that the ranks of all programs need on the host */
};

/* As bind_ranks(), but by `terms`. */
bool bind_alike(hwloc_topology_t topology, const struct bind_request *request, const struct bind_terms *terms,
                struct binding *bindings, bool *oversubscribed, struct error *err);
/* Fills an empty set with the host's processors, or with those of --cpu-list. */
bool bind_allowed_cpus(hwloc_topology_t topology, const Placement *placement, hwloc_bitmap_t cpus,
                       struct error *err);
/* Whether it asks for more than the default, which is an even split. */
bool bind_is_asked_for(const Placement *placement);
/* Whether it gives each rank's processors by number. */
bool bind_names_cpus(const Placement *placement);
/* Leaves only the first `width` parts of the level `unit` in `cpus`. */
void bind_trim(hwloc_topology_t topology, Level unit, size_t width, hwloc_bitmap_t cpus);
