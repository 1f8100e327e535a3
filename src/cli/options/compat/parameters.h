/* MCA parameters, and the variables of Hydra and Intel MPI. Those meant for a launcher become options;
 * the rest go to the ranks' libraries. */
#pragma once

#include "cli/options/option.h"

/* Each takes KEY=VALUE. */
option_fn set_mca, set_prte_mca, set_pmix_mca;

/* Applies what no option has decided: typed parameters first, then variables, then files. */
bool parameters_apply(struct request *request, struct error *err);
