/* What running ranks are doing at this moment: waiting in MPI, or working in which function. Cheap enough to
 * be asked many times a second. It looks at the first thread of each rank's program, behind wrappers too. */
#pragma once

#include <stdbool.h>

#include "lib/base/map.h"

struct sampler;

/* A zeroed one says that nothing could be seen. */
struct activity {
    bool seen;
    bool in_mpi;     /* or in a collective of PyTorch or NCCL */
    bool finalizing; /* in MPI_Finalize */
    bool in_python;  /* somewhere below the interpreter */
    char *function;  /* outside MPI: the innermost one that is not the system's, as the linker has it */
};

struct sampler *sampler_new(void);
void sampler_free(struct sampler *sampler);
/* `ranks` maps each rank's first process to a zeroed struct activity, whose `function` the caller frees.
 * Returns the CPU time that it took, in microseconds. It may block, so call it on a worker. */
int64_t sampler_take(struct sampler *sampler, const struct map *ranks);
