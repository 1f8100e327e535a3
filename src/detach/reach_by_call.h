/* Reaches a detached job's head through an agent that passes no standard input (tree/launch/callback.h). */
#pragma once

#include <jansson.h>

#include "tree/boot.h"
#include "tree/launch/agent.h"

/* What reach_by_call() needs to know of a host, for the log's description. */
json_t *reach_by_call_describe(const PoolSpec *pool, const HostSpec *host, struct agent_way way);
/* Passes frames between `fd` and the head on that host, until either end closes. Returns whether the head has
 * sent any. `description` is the log's. */
bool reach_by_call(const json_t *described, const json_t *description, int fd);
/* The far end of that. Returns an exit status. */
int reach_by_call_main(struct boot *boot);
