/* Starts daemons through a batch system: srun for many hosts, or pbs_tmrsh, blaunch or qrsh for one. Their
 * streams are not fit to be links, so each daemon reads its Boot and then dials the head. */
#pragma once

#include "tree/launch/child.h"
#include "tree/launch/launch_context.h"

struct step;

/* The command runs on the loop's next turn. `options` is what grant_options() gives for the host. */
struct step *step_new(const struct site *site, const Boot *boot, const char *options);
/* Adds a host to a Slurm step that has not run yet, if one srun can serve both; else false. */
bool step_join(struct step *step, const Boot *boot, const char *options);
/* Nothing more is told of the node. With the last one the step is freed, and its command killed. */
void step_leave(struct step *step, uint32_t node);
/* NULL until the command runs. */
const struct child *step_child(const struct step *step);
