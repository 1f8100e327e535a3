/* The event loop is libevent's. This adds the clock, alarms and signals in the form that tutti uses. */
#pragma once

#include <event2/event.h>
#include <signal.h>

#include "lib/base/msec.h"

struct event_base *loop_new(void);

msec_t clock_now(void);
/* Milliseconds since 1970. */
msec_t clock_wall(void);

/* A timer for a state machine's next deadline. */
struct timer;

struct timer *timer_new(struct event_base *loop, void (*expired)(void *ctx), void *ctx);
void timer_free(struct timer *timer);
/* Replaces the deadline. MSEC_NEVER turns it off; one in the past rings on the loop's next turn. */
void timer_set(struct timer *timer, msec_t deadline);

/* Signals taken from a signalfd. They stay blocked for good, so a child must reset its mask. */
struct signals;
struct signalfd_siginfo;

/* `numbers` ends with 0. This only blocks them, so that they wait for signals_new(). */
sigset_t signals_block(const int *numbers);
struct signals *signals_new(struct event_base *loop, const int *numbers,
                            void (*caught)(void *ctx, const struct signalfd_siginfo *info), void *ctx);
void signals_free(struct signals *signals);

/* Ends the process over a system call that only an exhausted limit can fail. */
_Noreturn void die_of_errno(const char *what);
