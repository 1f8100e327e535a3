/* A node's control socket and records, through which commands on its host reach the head. */
#pragma once

#include "node/tree_io.h"

struct node_control;

/* NULL where the head's own socket serves, or the state directory cannot be used. Borrows `boot`. */
struct node_control *node_control_new(struct event_base *loop, const struct boot *boot, struct sink head);
/* Takes Relay and Record. */
void node_control_receive(struct node_control *control, const Msg *msg);
/* `why` tells how the head was lost, or is NULL. Clients and the records of unfinished jobs get it. */
void node_control_free(struct node_control *control, const char *why);
