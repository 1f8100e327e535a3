/* A standby's part in starting its host's node, as sshd would, for the agent of agent.h.
 *
 * It obeys the highest term that it has heard of. A host has one node at a time: the last is ended before the
 * next starts, so that its paused ranks hold no GPU, port or file that the new ones need. */
#pragma once

#include "detach/standby_link.h"
#include "lib/os/reaper.h"

struct node_starter;

struct node_starter *node_starter_new(struct event_base *loop, struct reaper *reaper);
/* Tells a node that still runs to end. */
void node_starter_free(struct node_starter *starter);
/* `agent` has asked for a node. It is borrowed until node_starter_agent_gone(). */
void node_starter_run(struct node_starter *starter, struct standby_link *agent, uint32_t term);
void node_starter_input(struct node_starter *starter, const struct standby_link *agent,
                        ProtobufCBinaryData bytes);
void node_starter_agent_gone(struct node_starter *starter, const struct standby_link *agent);
bool node_starter_has_node(const struct node_starter *starter);
