/* Serves debuggers: gathers process tables, and passes gdb sessions between a client and a rank's node. */
#pragma once

#include "head/core/state.h"

void debuggers_from_client(struct head *head, uint64_t client, const Debug *debug);
void debuggers_from_node(struct head *head, uint32_t node, const Debug *debug);
/* Answers what can be answered, and ends the sessions whose host or job is gone. */
void debuggers_advance(struct head *head);
void debuggers_client_gone(struct head *head, uint64_t client);
void debuggers_clear(struct head *head);
