/* Asks Slurm which GPUs the job has on each host. A step inherits --gpus or --gpus-per-task from its job, and
 * with one daemon to a host it would get too few GPUs, or be refused. So the daemons' steps name theirs,
 * unless they are external launchers' steps, which get all. */
#pragma once

#include "tree/launch/launch_context.h"

struct slurm_gres;

/* `answered` is called from the event loop if slurm_gres_is_pending(). */
struct slurm_gres *slurm_gres_new(const struct launch_context *context, const PoolSpec *pool,
                                  void (*answered)(void *ctx), void *ctx);
void slurm_gres_free(struct slurm_gres *gres);
bool slurm_gres_is_pending(const struct slurm_gres *gres);
/* srun's options for the host, between blanks; none where the job's own request serves, or Slurm has not
 * said. */
const char *slurm_gres_options(const struct slurm_gres *gres, const char *host);
