/* Fails a world of which some ranks have initialized through PMIx, as Open MPI does, and others through PMI,
 * as MPICH does. Each side would wait for the other for ever. */
#pragma once

#include "head/core/state.h"

void mixed_protocols_initialized(struct world *world, uint32_t rank);
/* Looks at the world's deadline. */
void mixed_protocols_advance(struct world *world);
