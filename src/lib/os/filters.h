/* Finds filters: the processes that read what others print, such as tee or gzip. A signal that ended one
 * together with its writer would lose the end of that output, or break the writer's pipe while it saves. */
#pragma once

#include "lib/base/idset.h"

/* Process ids. A zeroed one is empty. */
struct filters {
    struct idset readers; /* the filters, with their descendants */
    struct idset writers; /* those that feed them, and are no filters themselves */
};

/* Searches these processes. A later stage of a pipeline may be the real program, as in `zcat in | solver`, so
 * it does not count if it catches `signo`. One that its writer has started, as in `> >(gzip)`, always does.
 */
void filters_find(const struct idset *pids, int signo, struct filters *found);
void filters_clear(struct filters *found);
