/* Which ranks of a job that hangs stand out, judged by the stacks that were taken last. */
#pragma once

#include "head/core/state.h"

/* Fills in the empty `ranks` and their `world`, and returns why they stand out, in words that follow their
 * names. The caller frees that. NULL if none does. */
char *odd_rank_find(const struct job *job, struct world **world, struct idset *ranks);
