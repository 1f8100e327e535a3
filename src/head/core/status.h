/* A job's and the hosts' state, as clients get it. */
#pragma once

#include "head/core/state.h"

enum status_depth {
    STATUS_RECORD, /* small whatever the job's size: past 64 ranks, only those that failed */
    STATUS_FULL,
    STATUS_STACKS, /* with the stacks that ranks have just given */
};

/* The caller frees each with wire_free(). */
JobStatus *status_of_job(const struct job *job, enum status_depth depth);
HostStatus *status_of_host(const struct head *head, uint32_t node);
