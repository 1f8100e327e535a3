/* tutti pool start, and prte: runs a named pool until it is stopped. */
#pragma once

#include "cli/options/command.h"

/* Returns the exit status: once the pool is ready, or with `foreground` once it has stopped. */
int pool_start(const struct command *command);
