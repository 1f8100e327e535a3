/* For --summary: samples the ranks while they run, and adds up where each one's time has gone. */
#pragma once

#include "supervisor/world.h"

struct profiler;

/* Follows the launch of each world. Without --summary it does nothing, and there is no profiler. */
void profiler_add_world(struct supervised_world *world);
/* After the supervisor's inspector has ended. */
void profiler_free(struct profiler *profiler);
/* What is known of a rank that has ended, which is then forgotten; or NULL. The caller frees it. */
Profile *profiler_take(const struct supervised_rank *rank);
