/* Fences, connects and groups: from libpmix's upcall to an Arrive, and back. */
#pragma once

#include "supervisor/pmix/values.h"
#include "supervisor/pmix/worlds.h"

/* Takes `members`. `group` may be NULL. */
Arrive *arrive_new(Arrive__Kind kind, const char *group, struct procs members, const pmix_info_t *info,
                   size_t info_count);
/* Whether the members belong to one world, which has all its ranks on this node. */
bool collective_is_one_local_world(const struct pmix_service *service, const Arrive *arrive);
/* The world of the member at `index`; NULL if it is unknown, or an earlier member's too. */
struct served_world *collective_world_at(const struct pmix_service *service, const Arrive *arrive,
                                         size_t index);
