/* What is worth telling a user about a placement that is valid. */
#pragma once

#include "lib/wire/msg.h"

/* A warning if OMP_NUM_THREADS is more than the hardware threads that each of a first world's `ranks` ranks
 * is bound to on such a host, or NULL. The caller frees it. */
char *advise_on_threads(const JobSpec *spec, const HostShape *shape, uint32_t ranks);
