/* Stands in for ssh between the hosts of a detached job: it has a host's standby start a node. The user's
 * keys may be gone with their login by the time a head needs one. */
#pragma once

#include "detach.pb-c.h"

/* The first argument that makes tutti this agent. */
#define STANDBY_AGENT_OPTION "--standby-agent"

/* Lets the agents that this process's descendants run find the standbys. Call it before the process has
 * threads. */
void standby_agent_offer(const Peers *peers);
/* The same for the term of the head that those agents work for. */
void standby_agent_set_term(uint32_t term);
/* Has the pool's nodes started through this agent. */
void standby_agent_choose(PoolSpec *pool);
/* Takes ssh's arguments, of which the last but one is the host. Returns the exit status. */
int standby_agent_main(int argc, char **argv);
