/* A node's control socket and records, through which commands on its host reach the head. */
#pragma once

#include "node/tree_io.h"

struct gate;

/* NULL where the head's own socket serves, or the state folder cannot be used. Borrows `boot`. */
struct gate *gate_new(struct event_base *loop, const struct boot *boot, struct sink head);
/* Takes Relay and Record. */
void gate_receive(struct gate *gate, const Msg *msg);
/* `why` tells how the head was lost, or is NULL. Clients and the records of unfinished jobs get it. */
void gate_free(struct gate *gate, const char *why);
