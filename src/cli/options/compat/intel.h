/* Intel MPI's launcher. Its library binds no rank itself, so -binding and I_MPI_PIN_* become --bind-to. */
#pragma once

#include "cli/options/option.h"

option_fn set_binding, set_cpu_bind, set_tune_file, exclude_for_job, exclude_for_segment;

/* Whether tutti stands in for Intel's mpiexec, rather than for MPICH's. */
bool intel_is_replaced(const struct request *request);
/* Applies the variables that need more than a translation by name, where no option has decided. */
bool intel_apply_variables(struct request *request, struct error *err);
