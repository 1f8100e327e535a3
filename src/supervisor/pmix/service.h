/* Serves PMIx to one job's ranks on a node. The only user of libpmix. Every call, and every callback, is on
 * the event loop's thread, and none blocks. */
#pragma once

#include <event2/event.h>

#include "lib/base/strv.h"
#include "lib/placement/bind.h"
#include "lib/wire/msg.h"

struct pmix_service;

struct pmix_service_config {
    uint32_t node;
    const char *host;
    const PoolSpec *pool;
    hwloc_topology_t topology;
    const char *dir;  /* the supervisor's own temporary directory */
    struct sink head; /* Phase, Abort, Arrive, Request, Fetched, Event */
    /* Makes `dir` and, unless `world` is 0, that world's `dir` and `shm_dir`. Comes before any is used. */
    bool (*make_dirs)(void *ctx, uint32_t world, struct error *err);
    /* The whole host with its devices, or NULL. */
    const char *(*topology_xml)(void *ctx);
    /* A rank has asked to have this written to its stream 1 or 2. */
    void (*log)(void *ctx, uint32_t world, uint32_t rank, int stream, const char *text);
    /* A rank has asked to have this path removed when its job ends. */
    void (*remove_later)(void *ctx, uint32_t world, const char *path, bool recursive);
    /* libpmix, loaded when the first rank called, cannot serve. The supervisor must end, with these words. */
    void (*broken)(void *ctx, const struct error *err);
    void *ctx;
};

/* A world's ranks on this node. */
struct pmix_world {
    const Start *start;
    const struct bind_request *ranks;
    const struct binding *bindings;
    bool oversubscribed;
    char *const *programs; /* for each app, the file that will run; NULL where unknown */
    const char *dir;       /* the job's temporary directory */
    const char *shm_dir;   /* the job's directory in /dev/shm */
};

/* `refusal` is NULL when the ranks may start. It may be called before pmix_service_add_world() returns. */
typedef void pmix_ready_fn(void *ctx, uint32_t world, const Refusal *refusal);

/* Edits the process's PMIX_* variables, so call it before there are threads. A process has at most one,
 * and must ignore SIGPIPE. */
struct pmix_service *pmix_service_new(struct event_base *loop, const struct pmix_service_config *config);
void pmix_service_free(struct pmix_service *service);
/* Whether it is still as it was when new: it knows no world, and has neither chosen nor loaded a libpmix. */
bool pmix_service_is_unused(const struct pmix_service *service);

void pmix_service_add_world(struct pmix_service *service, const struct pmix_world *here, pmix_ready_fn *ready,
                            void *ctx);
/* Puts into `env` the PMIX_* and OMPI_* variables that a rank of a ready world needs. */
void pmix_service_rank_env(struct pmix_service *service, uint32_t id, uint32_t rank, struct strv *env);
/* Sends what the rank had said and is still queued. Call it before the rank's Exit is sent. */
void pmix_service_rank_ended(struct pmix_service *service, uint32_t id, uint32_t rank_id);
/* Takes Release, Reply, Fetch, Event, Describe, Gone and Forget, and ignores those that are meant for PMI. */
void pmix_service_receive(struct pmix_service *service, const Msg *msg);
/* Leaves the requests of a connected rank unread, or reads them again. */
void pmix_service_hold(struct pmix_service *service, uint32_t id, uint32_t rank_id, bool held);
/* Whether the rank is known to wait in a collective. */
bool pmix_service_is_waiting(const struct pmix_service *service, uint32_t world, uint32_t rank);
/* How many collectives ranks have begun here. */
uint64_t pmix_service_collectives_begun(const struct pmix_service *service);
/* For `tutti doctor`: adds which MPI and PMIx `program` uses, unless it is NULL, and which libpmix serves. */
void pmix_service_examine(struct pmix_service *service, const char *program, const struct strv *env,
                          Examined *examined);
