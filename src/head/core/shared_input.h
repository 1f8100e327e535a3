/* Standard input of which several ranks get a copy each (JobSpec.stdin_ranks). To the client their nodes look
 * like one: it may send what the slowest has room for, and has read what the fastest has read. */
#pragma once

#include "head/core/state.h"

void shared_input_send(const struct world *world, const Input *input);
void shared_input_credit(struct head *head, uint32_t node, const InputCredit *credit);
/* Stops waiting for nodes that are done with the world, or lost. */
void shared_input_advance(struct world *world);
