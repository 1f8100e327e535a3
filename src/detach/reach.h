/* Runs tutti on a host that has a detached job's head or log, through the ssh command that started the job.
 */
#pragma once

#include <jansson.h>

#include "lib/wire/msg.h"
#include "tree/launch/agent.h"

/* The first argument that makes tutti join its standard streams to the control socket of a launch. */
#define REACH_RELAY_OPTION "--relay"

/* The way to a host, for the list "hosts" in a log's description. */
json_t *reach_describe(const PoolSpec *pool, const HostSpec *host, struct agent_way way);
/* Whether the description names any, and this command has not itself been run through one. */
bool reach_is_possible(const json_t *description);
/* Runs tutti with `words`, which end with NULL, on the first of those hosts that answers. Returns its exit
 * status. */
int reach_run(const json_t *description, const char *const *words);
/* A socket that leads to the job's control socket there, or -1. */
int reach_connect(const json_t *description);
/* Returns the exit status. */
int reach_relay_main(const char *id);
