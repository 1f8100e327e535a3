/* Shows a parent process whether its child's event loop still turns. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lib/base/msec.h"

struct pulse;

/* Call it before the fork. Each process frees its own. The loop's first turn may take `start_time` longer. */
struct pulse *pulse_new(msec_t patience, msec_t start_time);
void pulse_free(struct pulse *pulse);

/* In the child: a timer that keeps the pulse going. The caller frees it. */
struct event *pulse_drive(struct pulse *pulse, struct event_base *loop);

/* In the parent, at least every pulse_interval(): whether the loop has stood still for the whole patience.
 * Time in which the parent was stopped does not count. */
bool pulse_has_failed(struct pulse *pulse, msec_t now);
msec_t pulse_interval(const struct pulse *pulse);
