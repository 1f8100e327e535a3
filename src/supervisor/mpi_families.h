/* Open MPI and MPICH cannot talk to each other, so their programs would wait for ever in one world. This
 * finds them before they start. Behind a script only the head can: see head/core/mixed_protocols.h. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "supervisor/core/env.h"
#include "supervisor/preload.h"

/* False if the job's programs, as far as this host has them, link both. It may block. `preload` may be NULL.
 */
bool mpi_families_check(const struct env_host *host, const JobSpec *spec, const struct strv *env,
                        const struct supervised_preload *preload, struct error *err);
