/* The life of a host's two processes, the keeper and the node. */
#pragma once

#include "daemon/uplink.h"

/* Takes `boot`. Returns the node's exit status. */
int node_main(struct boot *boot);
