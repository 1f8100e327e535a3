/* A rank's process and descriptors. What the head has been told of it is in core/state.h. */
#pragma once

#include <sys/queue.h>

#include "lib/base/buf.h"
#include "lib/base/idset.h"
#include "lib/base/msec.h"
#include "lib/os/filters.h"
#include "lib/os/loop.h"
#include "lib/wire/msg.h"

struct supervisor;

struct supervised_stream {
    struct supervised_rank *rank;
    struct event *event; /* owns the descriptor; NULL once it is closed */
    bool terminal, enlarged;
};

enum supervised_rank_state {
    RANK_QUEUED,
    RANK_SPAWNING,
    RANK_RUNNING,
    RANK_OUTLIVED, /* its first process has died of being stopped, and others of its group go on */
    RANK_DEAD,
    RANK_REPORTED,
};

struct supervised_rank {
    struct supervised_world *world;
    LIST_ENTRY(supervised_rank) link; /* among the spawning or the outlived */
    uint32_t id;
    const struct supervised_app *app;
    enum supervised_rank_state state;
    pid_t pid;
    struct supervised_spawn *spawn;
    bool reaped, killed;    /* killed: tutti has sent it SIGKILL */
    bool ignores_signal;    /* all that is left of it ignores the signal of which it died */
    bool initialized, held; /* held: in MPI_Init, for a debugger */
    msec_t died;
    struct idset members, groups; /* its processes and their groups, when it was last signalled */
    bool shares_groups;           /* with processes that are not its members */
    struct filters filters;       /* the members that are still owed `filter_signal` */
    int filter_signal;
    msec_t filters_due;
    struct map workers;                      /* those that are owed a SIGTERM; see python_workers.h */
    uint64_t orphans_rss_kb, orphans_cpu_ms; /* of its processes that have outlived their parents */
    Exit exit;

    struct supervised_stream streams[2];
    struct supervised_input *input; /* NULL unless it is fed through a pipe */
    struct event *pmi;              /* owns its descriptor */
    struct event *pmi_listener;     /* the same; only with JobSpec.pmi_port */
    uint16_t pmi_port;
    struct buf pmi_unsent;
};
