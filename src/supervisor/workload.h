/* Tells processes that are really working, such as a compressor or an uploader, from those that idle or poll.
 */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "lib/base/msec.h"

/* What some processes have done in the current period of 5 s. A zeroed one is empty. */
struct workload {
    struct map usage; /* by process id */
    msec_t began;
    unsigned samples;
};

/* Call it several times a second, with a process table (lib/os/procfs.h). Returns whether a period has ended,
 * and then adds to `busy` those that have worked in it, or not long before. */
bool workload_sample(struct workload *workload, const struct map *table, msec_t now, struct idset *busy);
void workload_clear(struct workload *workload);
