/* Jobs that need more slots than their pool has. No I/O. */
#pragma once

#include "lib/placement/place.h"

/* For a job to which place_world() has said PLACE_NEVER in a pool. It may run all the same if it asks to
 * oversubscribe, or gives a count per host where nobody has counted the slots. It then gets only idle hosts,
 * and overfills them as little as it can. */
enum place_result place_overfilling(const JobSpec *spec, const struct place_host *hosts, size_t host_count,
                                    struct placed *out);
