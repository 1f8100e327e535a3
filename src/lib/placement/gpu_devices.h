/* A host's GPUs, numbered as each vendor's runtime numbers them. A container or a cgroup hides GPUs by their
 * device files, and the runtimes number only the rest. */
#pragma once

#include "lib/placement/topology.h"

enum gpu_vendor {
    VENDOR_NVIDIA = 0x10de,
    VENDOR_AMD = 0x1002,
    VENDOR_INTEL = 0x8086,
};

struct gpu_device {
    hwloc_const_bitmap_t near; /* the processors closest to it, in the topology; NULL if that is not known */
    char uuid[64];             /* may be empty */
};

struct gpu_devices {
    VEC(struct gpu_device) list;
};

/* Those that the user may open. With `by_tile`, an Intel card is listed once for each of its tiles. The
 * caller clears the list. */
struct gpu_devices gpu_devices_find(hwloc_topology_t topology, enum gpu_vendor vendor, bool by_tile);
/* How many device files of NVIDIA's the user may open. Some sandboxes show these and no PCI bus. */
size_t gpu_devices_count_nvidia_files(void);
