/* The worlds that this node knows, and their registration with libpmix. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "lib/wire/world_hosts.h"
#include "supervisor/pmix/library.h"
#include "supervisor/pmix/service.h"

/* A rank on this node. */
struct served_rank {
    uint32_t id;
    struct connection *conn; /* the newest */
    uint64_t commits;
    struct map missed; /* by collective_key(): a size_t, the rounds that timed out before it entered them */
    char *children, *children_port; /* of its latest spawn, if that was Open MPI's */
    bool ended;
};

struct served_world {
    World *spec;
    struct world_hosts hosts;  /* see served_hosts() */
    struct map hosts_by_name;  /* see world_find_host() */
    struct served_rank *ranks; /* ascending */
    size_t rank_count, running;
    struct pmix_world here; /* zeroed unless some are running */
    char *dir;              /* made when it is registered */
    pmix_ready_fn *ready;   /* until it has been called */
    void *ready_ctx;
    struct buf handshake;    /* of one of its ranks, for a stand-in to copy */
    struct buf job_data;     /* as libpmix has packed it for one of them; empty with the shared store */
    struct buf layout;       /* packed in its stead if no rank is here, once a rank connects to it */
    struct idset cached;     /* ranks whose values libpmix may hold */
    struct idset outdated;   /* those of them that may have newer ones: see outdated.h */
    uint32_t client_version; /* of the libpmix of the first rank that has connected here; else 0 */
    bool examined, registered;
    bool wants_store;      /* it is large, and the host has a libpmix: an MPICH job needs none */
    bool skip_io_topology; /* as in struct elf_deps, for all its programs */
    bool pmix_only;        /* its programs all link libpmix, and no MPI */
    bool passthrough; /* its libpmix is not tested with this server, so the proxy reads none of its frames */
};

/* `here` is NULL if it has no rank on this node. */
struct served_world *world_add(struct pmix_service *service, const World *spec,
                               const struct pmix_world *here);
/* NULL unless it is on this node. */
struct served_rank *world_rank(const struct served_world *world, uint32_t rank);
/* The one that `proc` names, or NULL. */
struct served_rank *rank_find(const struct pmix_service *service, const pmix_proc_t *proc);
/* The caller frees it. */
char *rank_dir(const struct served_world *world, uint32_t rank);
/* Made on first use. */
const struct world_hosts *served_hosts(struct served_world *world);
/* Its name and its aliases. The caller clears the list. */
struct strv world_host_names(const struct world_host *host);
/* NULL if it has no rank there. An exact match counts before one of a short name with a full one. */
const struct world_host *world_find_host(struct served_world *world, const char *name);
/* Tells libpmix of it, if libpmix serves. */
void world_register(struct pmix_service *service, struct served_world *world);
void world_remove(struct pmix_service *service, struct served_world *world);
