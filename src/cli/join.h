/* tutti run --join: the same command on every host. On the host that --join names it starts the head; on any
 * other it asks that head for a place, starts the host's node, and prints what the host's ranks write. */
#pragma once

#include "cli/options/command.h"

/* Returns the exit status. */
int run_joined(struct command *command);
