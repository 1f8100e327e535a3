/* Evidence that the kernel has killed a process for lack of memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/msec.h"

/* Watches the kernel's log where that can be read, and the count of kills in this process's memory cgroup. */
struct oom;

enum {
    OOM_REFRESH_INTERVAL_MS = 5000
};

/* `root` is "" for this host; else a directory that stands for a host with no log. */
struct oom *oom_new(const char *root);
void oom_free(struct oom *oom);
/* Dates the evidence, so that an old kill explains no later death. */
void oom_refresh(struct oom *oom, msec_t now);
/* Whether the process, just killed by SIGKILL, was killed for lack of memory. A `pid` of 0 stands for an
 * unknown one in this cgroup. One kill explains one death. `limit` is in bytes, 0 for the host's memory. */
bool oom_explains(struct oom *oom, pid_t pid, msec_t now, uint64_t *limit);
