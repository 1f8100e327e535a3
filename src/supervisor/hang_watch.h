/* Looks at the ranks every few seconds for the signs of a hang, and tells the head whenever they change. The
 * head decides what they mean: see head/core/hangs.h. */
#pragma once

#include "supervisor/world.h"

struct hang_watch;

struct hang_watch *hang_watch_new(struct supervisor *supervisor);
/* After the supervisor's inspector has ended. */
void hang_watch_free(struct hang_watch *watch);
/* Comes before the world's ranks start. With --stall-timeout it gives them $TUTTI_HEARTBEAT. */
bool hang_watch_add_world(struct hang_watch *watch, struct supervised_world *world, struct error *err);
/* A rank has written output. */
void hang_watch_progress(struct hang_watch *watch);
/* The head has released a collective. */
void hang_watch_release(struct hang_watch *watch);
