/* The node's process, one on each host: its place in the tree, its control socket and its supervisors. */
#pragma once

#include "tree/boot.h"

/* Takes `boot`. Returns the exit status. */
int node_main(struct boot *boot);
