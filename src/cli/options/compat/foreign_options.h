/* Options and defaults that tutti has only because Open MPI, PRRTE or Hydra has them. */
#pragma once

#include "cli/options/option.h"

option_fn set_runtime_options, set_singleton, set_hydra_interface, read_pool_uri, set_terminate,
    set_daemonize, set_name_server, ask_to_hand_over;

/* Makes the job behave as under the launcher that tutti stands in for, where no option says otherwise. */
void apply_dialect_defaults(struct request *request);
