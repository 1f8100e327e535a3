/* Starts daemons through a batch system: srun for many hosts, or pbs_tmrsh, blaunch or qrsh for one. Their
 * streams cannot carry frames, so each daemon reads its Boot and then dials the head. */
#pragma once

#include "tree/launch/child.h"
#include "tree/launch/launch_context.h"

struct batch_launch;

/* The command runs on the loop's next turn. `options` is what slurm_gres_options() gives for the host. */
struct batch_launch *batch_launch_new(const struct launch_context *context, const Boot *boot,
                                      const char *options);
/* Adds a host to a Slurm step that has not run yet, if one srun can serve both; else false. */
bool batch_launch_join(struct batch_launch *step, const Boot *boot, const char *options);
/* No more is reported of the node. With the last node the step is freed, and its command killed. */
void batch_launch_leave(struct batch_launch *step, uint32_t node);
/* NULL until the command runs. */
const struct child *batch_launch_child(const struct batch_launch *step);
