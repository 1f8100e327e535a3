/* Which programs of a job an option holds for.
 *
 * An option that places ranks holds for all programs if it stands before the first, and after a colon for
 * that program alone. An option for the whole job may stand anywhere, but not with two values. */
#pragma once

#include "cli/options/option.h"

/* Applies an option that was typed in the segment that is being read. */
bool programs_apply_option(struct request *request, const struct option *option, const char *value,
                           struct error *err);
/* Gives one program an option that places ranks. */
bool programs_add_own_option(struct request *request, struct segment *segment, const struct option *option,
                             const char *value, struct error *err);
/* Once the hosts are chosen: completes the job's placement, and that of each program that has its own. */
bool programs_resolve(struct request *request, struct error *err);
/* After that, whether any program's ranks are placed by GPUs. */
bool programs_use_gpus(const struct request *request);
