/* Finds the workers of Python programs: the processes that one has forked, or started through
 * multiprocessing, with all below them. A DataLoader's are such, and if one dies, PyTorch raises an exception
 * in the program that would have saved its checkpoint. What a program starts through a shell or subprocess is
 * no worker. */
#pragma once

#include "lib/base/idset.h"

/* Maps each worker among these processes to a copy of the struct procfs_stat of the program that it works
 * for. Clear `found` with free(). */
void python_workers_find(const struct idset *pids, struct map *found);
