/* Shows a parent process and its child whether the other's event loop still turns. */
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
/* In the child, once in each heartbeat_interval(): the parent's pid if it has not made that check for twice
 * the timeout, and else 0. Time in which either was stopped does not count. */
pid_t heartbeat_hung_parent(struct heartbeat *heartbeat);
msec_t heartbeat_interval(const struct heartbeat *heartbeat);
