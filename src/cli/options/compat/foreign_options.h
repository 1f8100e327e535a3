/* Options and defaults that tutti has only because Open MPI, PRRTE or Hydra has them. */
#pragma once

#include "cli/options/option.h"

option_fn set_runtime_options, set_singleton, set_hydra_interface, read_pool_uri, set_terminate,
    set_daemonize, set_name_server, ask_to_hand_over, set_ranks_pmix, set_unrecoverable,
    check_forwarded_signals, set_host_order, set_x_forwarding, set_no_x_forwarding;

/* Makes the job behave as under the launcher that tutti stands in for, where no option says otherwise. */
void apply_dialect_defaults(struct request *request);
/* Sorts and shortens the list of hosts, for -order-nodes and --max-vm-size. */
bool arrange_hosts(struct request *request, struct error *err);
