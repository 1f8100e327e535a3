/* The supervisor itself, as the files that implement supervisor.h see it. */
#pragma once

#include <sys/queue.h>

#include "lib/base/map.h"
#include "lib/os/loop.h"
#include "lib/wire/rank_batch.h"
#include "supervisor/core/wind_down.h"
#include "supervisor/pmi/server.h"
#include "supervisor/supervisor.h"
#include "supervisor/world.h"

enum {
    SUPERVISOR_READ_SIZE = 256 << 10,
    SUPERVISOR_SPAWNERS = 4,
};

struct supervisor {
    struct event_base *loop;
    struct reaper *reaper;
    struct supervisor_config *config;
    struct supervisor_ops ops;
    void *ctx;
    struct env_host identity;
    hwloc_topology_t topology;
    char *topology_file; /* NULL until a rank needs it */
    int dev_null;
    bool closing;
    bool uses_pmix; /* a libpmix has been chosen or loaded, so it can serve no other job */
    struct wind_down wind_down;

    struct rank_batcher batcher;
    struct timer *batch_timer;
    struct local_job *local;
    struct supervised_lease *lease;
    struct pmi_server *pmi;
    struct pmix_service *pmix;
    struct worker *spawners[SUPERVISOR_SPAWNERS], *inspector; /* all but the first are made on demand */
    struct oom *oom;
    struct hang_watch *hang_watch;
    struct profiler *profiler; /* NULL until a job has --summary */
    struct timer *job_timer, *oom_timer, *outlived_timer;
    struct timer *scan_expiry; /* pending while the ranks' members are fresh from a scan */
    bool scanned;
    struct supervised_job *job; /* NULL while it has none */
    struct leftovers *leftovers;
    struct crashes *crashes; /* NULL until a rank needs it */
    struct map worlds;
    struct map gdb_sessions; /* by client */
    LIST_HEAD(, supervised_rank) spawning, outlived;
    size_t rank_count, terminals, enlarged_pipes;
    char *scratch;          /* SUPERVISOR_READ_SIZE bytes */
    struct blob *bulk_read; /* holds the output that is being forwarded, until a message is made of it */
};

void supervisor_send(struct supervisor *supervisor, const ProtobufCMessage *body);
/* The thread that reads /proc and traces ranks, one task at a time. */
struct worker *supervisor_inspector(struct supervisor *supervisor);
/* Follows every call into the state machine in core/. */
void supervisor_rearm(struct supervisor *supervisor);
/* For MPI libraries, whose every rank would otherwise explore the host by itself. May be NULL. */
const char *supervisor_topology_xml(void *ctx);
/* Frees an event, closes its descriptor, and forgets both. */
void supervisor_close_event(struct event **event);
