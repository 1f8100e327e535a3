/* Tells processes that are really working, such as a compressor or an uploader, from those that idle or poll.
 */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "lib/base/msec.h"

/* What some processes have done in a period. A zeroed one is empty. */
struct workload {
    struct map usage; /* by process id */
    msec_t began;
    unsigned samples;
};

/* Starts a period. `table` is a process table (lib/os/procfs.h). */
void workload_begin(struct workload *workload, const struct map *table, msec_t now);
/* Call it several times in each period. */
void workload_sample(struct workload *workload, const struct map *table);
/* Adds the ids of the processes that have worked in the period. */
void workload_find_busy(const struct workload *workload, const struct map *table, msec_t now,
                        struct idset *busy);
void workload_clear(struct workload *workload);
