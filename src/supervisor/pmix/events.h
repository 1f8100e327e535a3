/* Events between nodes, and the events that tutti raises itself. */
#pragma once

#include "supervisor/pmix/service.h"
#include "supervisor/pmix/values.h"

/* As many as libpmix keeps for ranks that add a handler later. */
enum {
    MAX_CACHED_EVENTS = 512
};

/* Raises an event for some of this node's ranks. Takes `info`. */
void events_tell(pmix_status_t code, const pmix_proc_t *affected, struct infos *info,
                 const pmix_proc_t *audience, size_t count);
void events_announce_psets(const World *world);
/* Takes an Event or a Gone. */
void events_deliver(struct pmix_service *service, const Msg *msg);
void events_deliver_early(struct pmix_service *service);
