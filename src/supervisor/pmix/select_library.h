/* Which libpmix this host serves the job with. A server that is older than its client gives wrong answers, so
 * the programs' own library counts. With several hosts the head decides: see head/exchange/libpmix_choice.c.
 */
#pragma once

#include "supervisor/pmix/worlds.h"

struct selected_library {
    char *path;       /* "" for the default */
    uint32_t version; /* 0 if nobody has looked */
    bool fixed;       /* the head knows of it, and it cannot change any more */
};

/* Looks at the world's programs on the worker thread. Then it has the world's `ready` called. */
void select_library_scan(struct pmix_service *service, struct served_world *world);
/* Makes the final choice, and then calls server_start() or server_fail(). */
void select_library_decide(struct pmix_service *service);
/* Tells the head what this host serves with. The job fails if its other hosts use another release series. */
void select_library_report(struct pmix_service *service);
/* Whether --libpmix, which may be "", names a usable file. `version` is what libpmix_version() gives for it.
 */
bool select_library_check_option(const char *library, uint32_t version, struct error *err);
