/* The time since the host booted, and a timer on it. Unlike clock_now() it goes on while the host sleeps. */
#pragma once

#include "lib/os/loop.h"

msec_t boot_clock_now(void);

struct boot_timer;

struct boot_timer *boot_timer_new(struct event_base *loop, void (*expired)(void *ctx), void *ctx);
void boot_timer_free(struct boot_timer *timer);
/* Replaces the deadline. MSEC_NEVER turns it off; one in the past rings on the loop's next turn. */
void boot_timer_set(struct boot_timer *timer, msec_t deadline);
