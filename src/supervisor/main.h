/* The supervisor's process. It runs one job on this host, and is the subreaper of that job's processes, so
 * that whatever is below it is the job's. It is a fork of the node, and cleans up by itself if the node dies.
 */
#pragma once

#include <hwloc.h>

#include "lib/os/heartbeat.h"
#include "lib/os/private_dir.h"
#include "supervisor/core/env.h"
#include "tree/boot.h"

/* What the node knows of its host, and every supervisor inherits. */
struct host_facts {
    struct boot *boot;
    struct env_host identity;
    hwloc_topology_t topology;
    char *topology_xml;               /* the whole host with its devices; NULL until a rank has needed it */
    size_t rank_file_limit;           /* the soft limit on open files before the node raised it */
    struct private_dir emulated_temp; /* the TMPDIR of an emulated host */
    struct oom *node_oom;             /* for the deaths of supervisors, which must not use it */
};

struct supervisor_config {
    struct host_facts *facts;
    /* For temporary files and shared memory. They are made on first use, and the node knows their names. */
    struct private_dir temp, shm;
    struct heartbeat *heartbeat;
};

/* The signals that users and batch systems send from outside. The list ends with 0. */
extern const int outside_signals[];

/* `fd` is the socket to the node. The signals above must be blocked. */
void supervisor_main(struct supervisor_config *config, int fd);
