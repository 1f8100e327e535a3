#include "tree/core/timeouts.h"

struct tree_timeouts tree_timeouts_new(msec_t host_timeout, msec_t now)
{
    msec_t timeout = msec_max(host_timeout, 100), beat = msec_min(timeout / 10, 2000);

    return (struct tree_timeouts){.heartbeat = beat,
                                  .suspect = msec_min(timeout / 3, 6000),
                                  .warn = msec_min(timeout / 2, 10000),
                                  .timeout = timeout,
                                  .lease = timeout - timeout / 7,
                                  .fence = timeout - timeout / 20,
                                  .longest_step = beat + beat / 2,
                                  .caller_now = now};
}

void tree_timeouts_step(struct tree_timeouts *timeouts, msec_t now)
{
    timeouts->now += msec_min(now - timeouts->caller_now, timeouts->longest_step);
    if (now - timeouts->caller_now > timeouts->longest_step)
        timeouts->woke = timeouts->now;
    timeouts->caller_now = now;
}

msec_t tree_timeouts_outside(const struct tree_timeouts *timeouts, msec_t deadline)
{
    return deadline == MSEC_NEVER ? MSEC_NEVER : timeouts->caller_now + msec_max(deadline - timeouts->now, 0);
}
