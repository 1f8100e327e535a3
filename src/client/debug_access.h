/* Lets debuggers and tools find a job's ranks through the launcher's process: keeps the MPIR table up to
 * date, and opens the port for PMIx tools. For one job at a time. Each function takes NULL. */
#pragma once

#include <event2/event.h>

#include "lib/wire/msg.h"

struct debug_access;

/* Call it before `spec` is submitted: under a debugger it has the ranks held. Borrows `libpmix`. */
struct debug_access *debug_access_new(struct event_base *loop, struct sink head, JobSpec *spec,
                                      const char *libpmix);
/* The job's first world is being started, or started again. Borrows `label`, the job's id. */
void debug_access_launched(struct debug_access *access, const char *label, const World *world);
void debug_access_receive(struct debug_access *access, const Debug *debug);
/* Frees it. */
void debug_access_end(struct debug_access *access, const JobStatus *status);
