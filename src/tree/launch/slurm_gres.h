/* Asks Slurm which GPUs the job has on each host. A step inherits --gpus or --gpus-per-task from its job, and
 * with one daemon to a host it would get too few GPUs, or be refused. So the daemons' steps name theirs. */
#pragma once

#include "tree/launch/launch_context.h"

struct grant;

/* `answered` is called from the event loop if grant_is_pending(). */
struct grant *grant_new(const struct site *site, const PoolSpec *pool, void (*answered)(void *ctx),
                        void *ctx);
void grant_free(struct grant *grant);
bool grant_is_pending(const struct grant *grant);
/* srun's options for the host, between blanks; none where the job's own request serves, or Slurm has not
 * said. */
const char *grant_options(const struct grant *grant, const char *host);
