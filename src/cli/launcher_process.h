/* What Open MPI's --set-sid and --report-pid ask of the launcher's own process. */
#pragma once

#include "cli/options/command.h"

bool launcher_process_prepare(const struct command *command, struct error *err);
