#include "tree/core/timeouts.h"

struct pace pace_new(msec_t host_timeout, msec_t now)
{
    msec_t timeout = msec_max(host_timeout, 100), beat = msec_min(timeout / 10, 2000);

    return (struct pace){.beat = beat,
                         .patience = msec_min(timeout / 3, 6000),
                         .mention = msec_min(timeout / 2, 10000),
                         .timeout = timeout,
                         .lease = timeout - timeout / 7,
                         .fence = timeout - timeout / 20,
                         .step = beat + beat / 2,
                         .outside = now};
}

void pace_step(struct pace *pace, msec_t now)
{
    pace->now += msec_min(now - pace->outside, pace->step);
    if (now - pace->outside > pace->step)
        pace->woke = pace->now;
    pace->outside = now;
}

msec_t pace_outside(const struct pace *pace, msec_t deadline)
{
    return deadline == MSEC_NEVER ? MSEC_NEVER : pace->outside + msec_max(deadline - pace->now, 0);
}
