/* Shows a parent process whether its child's event loop still turns. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lib/base/msec.h"

struct heartbeat;

/* Call it before the fork. Each process frees its own. The loop's first turn may take `start_time` longer. */
struct heartbeat *heartbeat_new(msec_t timeout, msec_t start_time);
void heartbeat_free(struct heartbeat *heartbeat);

/* In the child: a timer that keeps the heartbeat going. The caller frees it. */
struct event *heartbeat_drive(struct heartbeat *heartbeat, struct event_base *loop);

/* In the parent, at least every heartbeat_interval(): whether the loop has stood still for the whole
 * timeout. Time in which the parent was stopped does not count. */
bool heartbeat_has_failed(struct heartbeat *heartbeat, msec_t now);
msec_t heartbeat_interval(const struct heartbeat *heartbeat);
