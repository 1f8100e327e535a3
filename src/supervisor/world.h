/* A world's ranks on this host, and making them ready to start: directories, programs, bindings and services.
 */
#pragma once

#include "supervisor/buffering.h"
#include "supervisor/core/env.h"
#include "supervisor/core/local_job.h"
#include "supervisor/pmix/service.h"
#include "supervisor/preload.h"
#include "supervisor/rank.h"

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

struct supervised_rank *supervisor_find_rank(const struct supervisor *supervisor, uint32_t world,
                                             uint32_t rank);
void supervisor_launch_world(void *ctx, const struct local_launch *launch);
void supervisor_release_world(void *ctx, uint32_t world_id);
/* Finds the directory and the program. It may block. `preload` may be NULL. */
void supervisor_locate_app(const JobSpec *spec, const App *app, const struct strv *env,
                           const struct supervised_preload *preload, struct supervised_app *found);
void supervisor_app_clear(struct supervised_app *app);
