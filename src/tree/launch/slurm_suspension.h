/* Asks Slurm whether hosts are silent because their job is suspended. A launcher under salloc runs outside
 * the job, so it is not stopped with them. */
#pragma once

#include "lib/base/msec.h"
#include "lib/os/reaper.h"

struct suspension;

/* `suspend_timeouts` is called, from the event loop or from suspension_check(), with the time from now in
 * which no host may be given up for its silence. That is `allowance` once a suspended job has resumed. */
struct suspension *suspension_new(struct event_base *loop, struct reaper *reaper, msec_t allowance,
                                  void (*suspend_timeouts)(void *ctx, msec_t time), void *ctx);
void suspension_free(struct suspension *suspension);
/* A host has fallen silent. */
void suspension_check(struct suspension *suspension);
