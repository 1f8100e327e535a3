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
    HOST_READ_SIZE = 256 << 10,
    HOST_SPAWNERS = 4,
};

struct host_stream {
    struct host_rank *rank;
    struct event *event; /* owns the descriptor; NULL once it is closed */
    bool terminal, enlarged;
};

enum host_rank_state {
    HOST_RANK_QUEUED,
    HOST_RANK_SPAWNING,
    HOST_RANK_RUNNING,
    HOST_RANK_OUTLIVED, /* its first process has died of being stopped, and others of its group go on */
    HOST_RANK_DEAD,
    HOST_RANK_REPORTED,
};

struct host_rank {
    struct host_world *world;
    LIST_ENTRY(host_rank) link; /* among the spawning or the outlived */
    uint32_t id;
    enum host_rank_state state;
    pid_t pid;
    struct host_spawn *spawn;
    bool reaped, killed; /* killed: tutti has sent it SIGKILL */
    bool unheeded;       /* all that is left of it ignores the signal of which it died */
    msec_t died;
    struct idset members, groups;            /* its processes and their groups, when it was last signalled */
    uint64_t orphans_rss_kb, orphans_cpu_ms; /* of its processes that have outlived their parents */
    Exit exit;

    struct host_stream streams[2];
    struct host_input *input; /* NULL unless it is fed through a pipe */
    struct event *pmi;        /* owns its descriptor */
    struct buf pmi_unsent;
};

struct host_app {
    char *directory, *program; /* the program is NULL if the app cannot run */
    struct failure *failure;
    bool wants_ompi_env;
    struct buffering buffering;
};

/* Lives from Start until it is drained. */
struct host_world {
    struct host *host;
    struct host_job *job;
    Start *start;
    uint32_t id;
    size_t count;
    struct host_rank *ranks; /* ascending */

    struct env_world here;
    struct bind_request request;
    struct binding *bindings;
    struct strv env;
    struct host_app *apps;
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
struct host_job {
    struct host *host;
    uint32_t id;
    char *temp, *shm;             /* its folders, made on demand */
    struct host_preload *preload; /* NULL if it has none */
    bool has_folders;
};

struct host {
    struct event_base *loop;
    struct reaper *reaper;
    struct supervisor_config *config;
    struct host_ops ops;
    void *ctx;
    struct env_host identity;
    hwloc_topology_t topology;
    char *topology_file; /* NULL until a rank needs it */
    int dev_null;
    bool closing;
    bool terminated; /* a SIGTERM from outside has been seen */

    struct node *node;
    struct host_lease *lease;
    struct pmi_server *pmi;
    struct pmix_service *pmix;
    struct worker *spawners[HOST_SPAWNERS], *inspector; /* all but the first are made on demand */
    struct oom *oom;
    struct alarm *node_alarm, *oom_alarm, *outlived_alarm;
    struct alarm *scan_expiry; /* pending while the ranks' members are fresh from a scan */
    bool scanned;
    struct host_job *job; /* NULL while it has none */
    struct leftovers *leftovers;
    struct map worlds;
    LIST_HEAD(, host_rank) spawning, outlived;
    size_t rank_count, terminals, enlarged_pipes;
    char *scratch; /* HOST_READ_SIZE bytes */
};

/* host.c */
void host_send(struct host *host, const ProtobufCMessage *body);
/* Follows every call into the node's state machine. */
void host_rearm(struct host *host);
/* For MPI libraries, whose every rank would otherwise explore the host by itself. May be NULL. */
const char *host_topology_xml(void *ctx);
/* Frees an event, closes its descriptor, and forgets both. */
void host_close_event(struct event **event);

/* host_world.c */
struct host_rank *host_find(const struct host *host, uint32_t world, uint32_t rank);
void host_launch(void *ctx, const struct node_launch *launch);
void host_release(void *ctx, uint32_t world_id);
/* Finds the directory and the program. It may block. `preload` may be NULL. */
void host_locate(const JobSpec *spec, const App *app, const struct strv *env,
                 const struct host_preload *preload, struct host_app *found);
void host_app_clear(struct host_app *app);

/* host_spawn.c */
/* Starts, or refuses, as many of the queued ranks as may be in hand at a time. May free the world. */
void host_spawn_more(struct host_world *world);
void host_cancel(void *ctx, uint32_t world);
/* Takes the end of a child that the spawner has not announced yet. False if it is no such child. */
bool host_claim(struct host *host, pid_t pid, int status, const struct rusage *usage);

/* host_rank.c */
bool host_is_ending(void *ctx, uint32_t world, uint32_t rank_id);
void host_note_death(struct host_rank *rank, int status, const struct rusage *usage);
/* Each may free the world. */
void host_rank_reaped(void *rank, pid_t pid, int status, const struct rusage *usage);
void host_rank_died(struct host_rank *rank);
void host_report(struct host_rank *rank);
/* Ends the outlived ranks whose processes are gone. */
void host_review_outlived(void *ctx);
/* Counts what an orphan has used toward its rank, if that is known. */
void host_orphan_reaped(struct host *host, pid_t pid, const struct rusage *usage);

/* host_members.c */
/* Finds out which processes and groups each rank has, unless that has been done in this turn of the loop. */
void host_scan_members(struct host *host);
void host_signal(void *ctx, uint32_t world, uint32_t rank_id, int signo, bool stop);
/* Whether any process of the rank's groups is left. */
bool host_rank_has_members(struct host_rank *rank);

/* host_stream.c */
/* Fills in the rank's ends of its standard streams. Sets errno when it fails. */
bool host_open_streams(struct host_rank *rank, int fds[3]);
void host_close_streams(struct host_rank *rank);
void host_watch(void *ctx, uint32_t world, uint32_t rank, int stream, bool on);
bool host_has_output(void *ctx, uint32_t world, uint32_t rank, int stream);
/* Forwards what the rank has written, as far as there is credit. Only before the node knows of its end. */
void host_pump(struct host_rank *rank);
/* The end of the standard error that there was no credit for. It lies in the host's scratch. */
ProtobufCBinaryData host_unread_errors(struct host_rank *rank);

/* host_pmi.c */
struct pmi_server *host_pmi_new(struct host *host);
/* Takes the node's end of the rank's socket. */
void host_pmi_open(struct host_rank *rank, int fd);
/* Serves what the rank had sent. */
void host_pmi_close(struct host_rank *rank);
/* Has MPICH's files in /dev/shm, which no setting moves, removed with the job's folders. */
void host_pmi_note_files(struct host_world *world);
bool host_pmi_join_singleton(struct host_rank *rank, struct error *err);

/* host_job.c */
struct host_job *host_job_get(struct host *host, uint32_t id);
void host_job_free(struct host_job *job);
bool host_job_make_folders(struct host_job *job, struct error *err);
void host_job_remove_later(struct host_job *job, const char *path, bool recursive);
void host_clean(struct host *host, const Clean *clean);

/* host_inspect.c, host_examine.c */
void host_inspect(struct host *host, const Inspect *inspect);
void host_examine(struct host *host, const Examine *examine);
