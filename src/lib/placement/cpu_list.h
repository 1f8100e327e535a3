/* Processors that the user names by number. Each function adds them to `cpus`. For bind.c. */
#pragma once

#include "lib/placement/topology.h"

/* A rank file's slot list or a CPU list: logical numbers of the parts of level `unit`. */
bool cpu_list_logical(hwloc_topology_t topology, Level unit, const char *list, hwloc_bitmap_t cpus,
                      struct error *err);
/* The processor at `position` in a CPU list, which starts over at its end. */
bool cpu_list_in_order(hwloc_topology_t topology, Level unit, const char *list, size_t position,
                       hwloc_bitmap_t cpus, struct error *err);
/* The system's own numbers, of CPUs or of memory nodes. They must lie in `usable`. */
bool cpu_list_system(const char *list, const char *noun, hwloc_const_bitmap_t usable, hwloc_bitmap_t cpus,
                     struct error *err);
