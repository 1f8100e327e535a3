/* Lean worlds. libpmix keeps up to 12 KB for each rank that it is told of. So of a very large world it is
 * told only this host's part, and the proxy answers questions about the rest from the world's layout. Ranks
 * preload hook/pmix_hook.c, without which libpmix would keep some of those questions to itself. */
#pragma once

#include "supervisor/pmix/proxy/proxy.h"

enum {
    LEAN_DEFAULT_MAX_COPIED = 4096, /* about 8 MB in each rank */
    LEAN_DEFAULT_MAX_FULL = 16384,  /* up to 200 MB on each host */
};

struct lean {
    uint32_t max_copied; /* ranks of the largest world whose job data every rank holds */
    uint32_t max_full;   /* ranks of the largest world that is registered in full */
    char *hook;          /* for LD_PRELOAD; NULL until ranks need it */
};

/* Call it before a world with ranks on this host is registered. */
void lean_prepare(struct pmix_service *service, const struct served_world *world);
/* Whether all of its job data is too much for every rank to hold a copy. */
bool world_is_large(const struct pmix_service *service, const struct served_world *world);
bool world_is_lean(const struct pmix_service *service, const struct served_world *world);
/* Whether the proxy answers about its ranks on other hosts: it is lean, or at least large. */
bool world_is_on_demand(const struct pmix_service *service, const struct served_world *world);
/* Each returns true if it has answered the request. */
bool lean_answer_get(struct connection *conn, const struct client_request *get, struct served_world *world);
bool lean_answer_resolve(struct connection *conn, const struct client_request *resolve);
