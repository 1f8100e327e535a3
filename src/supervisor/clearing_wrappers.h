/* Reads from a command, and from the scripts that it names, whether it starts an MPI program behind one of
 * the wrappers that are known to clear the environment. It runs nothing. cleared_env.h acts on it. */
#pragma once

#include "lib/os/scripts.h"

/* The MPI program's name, or NULL. The caller frees it. It may block. */
char *clearing_wrappers_find(const struct script_command *command);
