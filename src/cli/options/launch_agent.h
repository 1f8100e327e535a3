/* Open MPI's --launch-agent: a line for a shell, such as "apptainer exec image.sif orted". */
#pragma once

#include "cli/options/option.h"

/* Keeps what stands before the daemon's name, or all of it if no daemon is named. */
option_fn set_launch_agent;
