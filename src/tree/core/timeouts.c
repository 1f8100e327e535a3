#include "tree/core/timeouts.h"

struct tree_timeouts tree_timeouts_new(msec_t host_timeout, msec_t now)
{
    msec_t timeout = msec_max(host_timeout, 100), beat = msec_min(timeout / 10, 2000);

    return (struct tree_timeouts){.beat = beat,
                                  .patience = msec_min(timeout / 3, 6000),
                                  .mention = msec_min(timeout / 2, 10000),
                                  .timeout = timeout,
                                  .lease = timeout - timeout / 7,
                                  .fence = timeout - timeout / 20,
                                  .step = beat + beat / 2,
                                  .outside = now};
}

void tree_timeouts_step(struct tree_timeouts *timeouts, msec_t now)
{
    timeouts->now += msec_min(now - timeouts->outside, timeouts->step);
    if (now - timeouts->outside > timeouts->step)
        timeouts->woke = timeouts->now;
    timeouts->outside = now;
}

msec_t tree_timeouts_outside(const struct tree_timeouts *timeouts, msec_t deadline)
{
    return deadline == MSEC_NEVER ? MSEC_NEVER : timeouts->outside + msec_max(deadline - timeouts->now, 0);
}
