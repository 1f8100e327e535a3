/* For --stall-timeout: how long this host's ranks have made no progress. */
#pragma once

#include <time.h>

#include "supervisor/world.h"

/* A zeroed one is off. */
struct stall_clock {
    msec_t timeout;  /* 0: the job has none */
    msec_t progress; /* the last output, heartbeat, or moment at which ranks were held */
    msec_t last_look, next_look;
    bool held;               /* at the last look */
    char *heartbeat;         /* the file */
    struct timespec touched; /* its change time at the last look */
};

void stall_clock_clear(struct stall_clock *clock);
/* Takes the job's time-out. If it has one, makes the heartbeat file and names it in the world's environment.
 */
bool stall_clock_start(struct stall_clock *clock, struct supervised_world *world, msec_t now,
                       struct error *err);
/* `held`: the ranks are kept from making progress, which sets the clock back as progress does. Returns
 * whether the time-out has passed. */
bool stall_clock_look(struct stall_clock *clock, bool held, msec_t now);
/* When to look again: after `interval`, or sooner if the time-out needs it. */
msec_t stall_clock_next_look(struct stall_clock *clock, msec_t now, msec_t interval);
