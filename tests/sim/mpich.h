/* What MPICH says to the real PMI server. */
#pragma once

#include "model.h"

/* Each step ends with program_answer(). */
void mpich_step(struct rank *rank, enum step step);
void mpich_abort(struct rank *rank);
/* Checks the answer to STEP_GET. */
void mpich_check_value(const struct rank *rank);
