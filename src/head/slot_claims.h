/* Reads and writes the allocation's slot claims for the head, on a thread, so that a launch that holds the
 * lock or a slow state directory does not hold up the head's loop. */
#pragma once

#include "head/core/event.h"
#include "head/core/neighbours.h"
#include "lib/os/worker.h"

/* `allocation` is as in PoolSpec. `step` is given each HEAD_CLAIMS_LOCKED. */
struct neighbours_ops slot_claims_new(const char *allocation, struct worker *worker,
                                      void (*step)(void *ctx, const struct head_event *event), void *ctx);
/* Gives the claim up. Call it once the worker is freed. `ops` may be zeroed. */
void slot_claims_free(struct neighbours_ops ops);
