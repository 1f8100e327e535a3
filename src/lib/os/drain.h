/* A process that reads and drops what is written to some pipes or pseudo-terminals, and ends when their last
 * writer has closed them. It keeps a daemon that outlives its job from dying of SIGPIPE. */
#pragma once

#include <sys/types.h>

#include "lib/base/idset.h"

/* `fds` must not block. It starts to read them only once `*gate` is closed, so until then the caller may.
 * Returns its process id, or -1. */
pid_t drain_start(const struct idset *fds, int *gate);
