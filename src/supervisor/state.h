/* What the files behind host.h share. */
#pragma once

#include <sys/queue.h>

#include "lib/base/buf.h"
#include "lib/base/map.h"
#include "lib/os/loop.h"
#include "supervisor/buffering.h"
#include "supervisor/core/env.h"
#include "supervisor/core/local_job.h"
#include "supervisor/lease.h"
#include "supervisor/leftovers.h"
#include "supervisor/pmi/server.h"
#include "supervisor/pmix/service.h"
#include "supervisor/preload.h"
#include "supervisor/spawner.h"
#include "supervisor/stdin.h"
#include "supervisor/supervisor.h"

enum {
    SUPERVISOR_READ_SIZE = 256 << 10,
    SUPERVISOR_SPAWNERS = 4,
};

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
    enum supervised_rank_state state;
    pid_t pid;
    struct supervised_spawn *spawn;
    bool reaped, killed; /* killed: tutti has sent it SIGKILL */
    bool unheeded;       /* all that is left of it ignores the signal of which it died */
    msec_t died;
    struct idset members, groups;            /* its processes and their groups, when it was last signalled */
    uint64_t orphans_rss_kb, orphans_cpu_ms; /* of its processes that have outlived their parents */
    Exit exit;

    struct supervised_stream streams[2];
    struct supervised_input *input; /* NULL unless it is fed through a pipe */
    struct event *pmi;              /* owns its descriptor */
    struct buf pmi_unsent;
};

struct supervised_app {
    char *directory, *program; /* the program is NULL if the app cannot run */
    struct failure *failure;
    bool wants_ompi_env, links_pmix;
    struct buffering buffering;
};

/* Lives from Start until it is drained. */
struct supervised_world {
    struct supervisor *supervisor;
    struct supervised_job *job;
    Start *start;
    uint32_t id;
    size_t count;
    struct supervised_rank *ranks; /* ascending */

    struct env_world here;
    struct bind_request request;
    struct binding *bindings;
    struct strv env;
    struct supervised_app *apps;
    char **programs;
    struct pmix_world pmix;
    Refusal *refusal; /* of every rank */
    struct event *go;
    size_t next, spawning, unanswered; /* unanswered: neither started nor refused */
    size_t unreported;
    bool cancelled, singleton;

    bool speaks_pmi;
};

/* Lives from its first message until Clean. */
struct supervised_job {
    struct supervisor *supervisor;
    uint32_t id;
    char *temp, *shm;                   /* its folders, made on demand */
    char *python_dir;                   /* NULL until it is made */
    struct supervised_preload *preload; /* NULL if it has none */
    bool has_dirs;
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
    bool uses_pmix;      /* a libpmix has been chosen or loaded, so it can serve no other job */
    msec_t head_gone_at; /* 0 until then */
    bool terminated;     /* a SIGTERM from outside has been seen */

    struct local_job *local;
    struct supervised_lease *lease;
    struct pmi_server *pmi;
    struct pmix_service *pmix;
    struct worker *spawners[SUPERVISOR_SPAWNERS], *inspector; /* all but the first are made on demand */
    struct oom *oom;
    struct timer *node_timer, *oom_timer, *outlived_timer;
    struct timer *scan_expiry; /* pending while the ranks' members are fresh from a scan */
    bool scanned;
    struct supervised_job *job; /* NULL while it has none */
    struct leftovers *leftovers;
    struct map worlds;
    LIST_HEAD(, supervised_rank) spawning, outlived;
    size_t rank_count, terminals, enlarged_pipes;
    char *scratch; /* SUPERVISOR_READ_SIZE bytes */
};

/* host.c */
void supervisor_send(struct supervisor *supervisor, const ProtobufCMessage *body);
/* Follows every call into the node's state machine. */
void supervisor_rearm(struct supervisor *supervisor);
/* For MPI libraries, whose every rank would otherwise explore the host by itself. May be NULL. */
const char *supervisor_topology_xml(void *ctx);
/* Frees an event, closes its descriptor, and forgets both. */
void supervisor_close_event(struct event **event);

/* host_world.c */
struct supervised_rank *supervisor_find(const struct supervisor *supervisor, uint32_t world, uint32_t rank);
void supervisor_launch(void *ctx, const struct local_launch *launch);
void supervisor_release(void *ctx, uint32_t world_id);
/* Finds the directory and the program. It may block. `preload` may be NULL. */
void supervisor_locate(const JobSpec *spec, const App *app, const struct strv *env,
                       const struct supervised_preload *preload, struct supervised_app *found);
void supervisor_app_clear(struct supervised_app *app);

/* host_spawn.c */
/* Starts, or refuses, as many of the queued ranks as may be in hand at a time. May free the world. */
void supervisor_spawn_more(struct supervised_world *world);
void supervisor_cancel(void *ctx, uint32_t world);
/* Takes the end of a child that the spawner has not announced yet. False if it is no such child. */
bool supervisor_claim(struct supervisor *supervisor, pid_t pid, int status, const struct rusage *usage);

/* host_rank.c */
bool supervisor_is_ending(void *ctx, uint32_t world, uint32_t rank_id);
void supervisor_note_death(struct supervised_rank *rank, int status, const struct rusage *usage);
/* Each may free the world. */
void supervisor_rank_reaped(void *rank, pid_t pid, int status, const struct rusage *usage);
void supervisor_rank_died(struct supervised_rank *rank);
void supervisor_report(struct supervised_rank *rank);
/* Ends the outlived ranks whose processes are gone. */
void supervisor_review_outlived(void *ctx);
/* Counts what an orphan has used toward its rank, if that is known. */
void supervisor_orphan_reaped(struct supervisor *supervisor, pid_t pid, const struct rusage *usage);

/* host_members.c */
/* Finds out which processes and groups each rank has, unless that has been done in this turn of the loop. */
void supervisor_scan_members(struct supervisor *supervisor);
void supervisor_signal(void *ctx, uint32_t world, uint32_t rank_id, int signo, bool stop);
/* Whether any process of the rank's groups is left. */
bool supervisor_rank_has_members(struct supervised_rank *rank);

/* host_stream.c */
/* Fills in the rank's ends of its standard streams. Sets errno when it fails. */
bool supervisor_open_streams(struct supervised_rank *rank, int fds[3]);
void supervisor_close_streams(struct supervised_rank *rank);
void supervisor_watch(void *ctx, uint32_t world, uint32_t rank, int stream, bool on);
bool supervisor_has_output(void *ctx, uint32_t world, uint32_t rank, int stream);
/* Forwards what the rank has written, as far as there is credit. Only before the node knows of its end. */
void supervisor_pump(struct supervised_rank *rank);
/* The end of the standard error that there was no credit for. It lies in the host's scratch. */
ProtobufCBinaryData supervisor_unread_errors(struct supervised_rank *rank);

/* host_pmi.c */
struct pmi_server *supervisor_pmi_new(struct supervisor *supervisor);
/* Takes the node's end of the rank's socket. */
void supervisor_pmi_open(struct supervised_rank *rank, int fd);
/* Serves what the rank had sent. */
void supervisor_pmi_close(struct supervised_rank *rank);
/* Has MPICH's files in /dev/shm, which no setting moves, removed with the job's folders. */
void supervisor_pmi_note_files(struct supervised_world *world);
bool supervisor_pmi_join_singleton(struct supervised_rank *rank, struct error *err);

/* host_job.c */
struct supervised_job *supervisor_job_get(struct supervisor *supervisor, uint32_t id);
void supervisor_job_free(struct supervised_job *job);
bool supervisor_job_make_dirs(struct supervised_job *job, struct error *err);
/* The directory that holds buffering_python_module. NULL if it cannot be written. */
const char *supervisor_job_python_dir(struct supervised_job *job);
void supervisor_job_remove_later(struct supervised_job *job, const char *path, bool recursive);
/* Follows the end of each world. */
void supervisor_report_if_clean(struct supervisor *supervisor);
void supervisor_clean(struct supervisor *supervisor, const Clean *clean);

/* host_inspect.c, host_examine.c */
void supervisor_inspect(struct supervisor *supervisor, const Inspect *inspect);
void supervisor_examine(struct supervisor *supervisor, const Examine *examine);
