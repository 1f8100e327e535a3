/* A world's ranks on this host. Makes them ready to start: finds their programs and sets up PMI and PMIx. */
#pragma once

#include "supervisor/buffering.h"
#include "supervisor/core/env.h"
#include "supervisor/core/local_job.h"
#include "supervisor/pmix/service.h"
#include "supervisor/preload.h"
#include "supervisor/rank.h"

struct supervised_app {
    struct strv env;           /* without the variables of a single rank */
    char *directory, *program; /* the program is NULL if the app cannot run */
    struct failure *failure;
    char *cleared;    /* the MPI program that its command starts with a cleared environment, or NULL */
    const char *home; /* this host's HOME, if it must stand in for the launcher's */
    bool at_home;     /* `directory` stands in for the job's */
    bool links_mpi, wants_ompi_env, links_pmix, fits_crash_hook;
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
    Refusal *refusal;           /* of every rank */
    struct event *start_event;  /* activated once the PMIx service is ready */
    size_t next;                /* the index of the next rank to spawn */
    size_t spawning, unstarted; /* ranks; unstarted ones are queued or spawning */
    size_t unreported;          /* ranks whose end the state machine has not been told */
    bool cancelled, singleton;
    bool speaks_pmi;
    struct timer *env_watch; /* see cleared_env.h; may be NULL */
    size_t env_looks;
};

/* NULL if it is not on this host, or its world is drained. */
struct supervised_rank *supervisor_find_rank(const struct supervisor *supervisor, uint32_t world,
                                             uint32_t rank);
/* For `struct local_job_ops`. */
void supervisor_launch_world(void *ctx, const struct local_launch *launch);
void supervisor_release_world(void *ctx, uint32_t world_id);
/* Finds the environment, the directory and the program. `env` is the job's. It may block. `preload` may be
 * NULL. */
void supervisor_locate_app(const struct env_host *host, const JobSpec *spec, const App *app,
                           const struct strv *env, const struct supervised_preload *preload,
                           struct supervised_app *found);
void supervisor_app_clear(struct supervised_app *app);
