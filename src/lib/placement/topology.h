/* A host's processors, through hwloc. */
#pragma once

#include <hwloc.h>

#include "lib/base/error.h"
#include "lib/base/vec.h"
#include "lib/wire/msg.h"

/* This host's topology within the inherited mask and cgroup, or the one that hwloc's variables describe.
 * It has no devices. Call it before the process has threads. NULL on failure. */
hwloc_topology_t topology_load(struct error *err);
/* This host's processors and memory as hwloc's XML, those outside the cgroup included. NULL on failure. Call
 * it before the process has threads. The caller frees it. */
char *topology_export_processors(void);
/* As topology_load(), but from that XML, which is faster. */
hwloc_topology_t topology_load_exported(const char *xml);
/* The same host, whole and with its PCI devices, while a topology from topology_load() lives. */
hwloc_topology_t topology_load_devices(struct error *err);
/* As hwloc's XML; NULL on failure. The caller frees it. */
char *topology_export(hwloc_topology_t topology);
/* The same for the whole host with every kind of device, while a topology from topology_load() lives. */
char *topology_export_whole(void);
/* Whether hwloc's variables describe a topology in place of this host's. */
bool topology_is_described(void);
/* The caller frees it with wire_free(). */
HostShape *topology_shape(hwloc_topology_t topology);

/* Sets of hardware threads. A zeroed one is empty. */
struct parts {
    VEC(hwloc_bitmap_t) sets;
};

/* The host's parts of one level, cut to `within`, in topology order. Empty and repeated ones are left out. */
struct parts topology_parts(hwloc_topology_t topology, Level level, hwloc_const_bitmap_t within);
void parts_clear(struct parts *parts);
size_t topology_count(hwloc_topology_t topology, Level level, hwloc_const_bitmap_t within);
/* Such as "0-3,8". The caller frees it. */
char *cpus_format(hwloc_const_bitmap_t cpus);
