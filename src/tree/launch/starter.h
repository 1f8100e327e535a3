/* Starts daemons, each in the way that its Boot and the launch method call for. */
#pragma once

#include "tree/launch/agent.h"

struct starter;

struct starter *starter_new(const struct launch_context *context);
/* Cancels every start. */
void starter_free(struct starter *starter);

/* `entry`, if not NULL, makes the node a fork of this process. */
void starter_start(struct starter *starter, const Boot *boot, const struct fork_entry *entry);
/* Whether the node is known to have been given its Boot. */
bool starter_has_booted(const struct starter *starter, uint32_t node);
/* How the node's agent has had to be used. */
struct agent_way starter_way(const struct starter *starter, uint32_t node);
void starter_cancel(struct starter *starter, uint32_t node);
/* What the node's agent, if it still runs, has last said; may be empty. The caller frees it. */
char *starter_last_words(const struct starter *starter, uint32_t node);
