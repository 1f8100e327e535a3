/* What PyTorch's jobs need of a request beyond their variables. Both are for once its hosts are chosen. */
#pragma once

#include "cli/options/request.h"

/* Under --torch-env, binds ranks only if that was asked for: their data loaders inherit the binding. */
void torch_env_resolve(struct request *request);
/* Warns if the environment is that of one pod among several, and the job would have this one alone. */
void warn_of_other_pods(struct request *request);
