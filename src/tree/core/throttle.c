#include "tree/core/throttle.h"

#include <string.h>

enum {
    PERIOD = 1000,
    LEAST_ALLOWANCE = 64 << 10,
    ACKS_PER_ALLOWANCE = 4,
};

void throttle_clear(struct throttle *throttle)
{
    while (throttle->first < throttle->waiting.count)
        blob_unref(throttle->waiting.items[throttle->first++]);
    VEC_CLEAR(&throttle->waiting);
    throttle->first = 0;
}

void throttle_add(struct throttle *throttle, struct blob *message)
{
    size_t kept = throttle->waiting.count - throttle->first;

    if (throttle->first > 0 && throttle->first >= kept) {
        memmove(throttle->waiting.items, throttle->waiting.items + throttle->first,
                kept * sizeof(struct blob *));
        throttle->waiting.count = kept;
        throttle->first = 0;
    }
    VEC_PUSH(&throttle->waiting, blob_ref(message));
}

static void turn_period(struct throttle *throttle, msec_t now)
{
    if (now < throttle->period_end)
        return;
    throttle->acked_before = now < throttle->period_end + PERIOD ? throttle->acked : 0;
    throttle->acked = 0;
    throttle->period_end = now + PERIOD;
}

void throttle_acked(struct throttle *throttle, size_t bytes, msec_t now)
{
    turn_period(throttle, now);
    throttle->acked += bytes;
}

/* What has got through in a period may be on its way. On a fast link that doubles with each round trip. */
static size_t allowance(const struct throttle *throttle)
{
    size_t best = throttle->acked > throttle->acked_before ? throttle->acked : throttle->acked_before;

    return best > LEAST_ALLOWANCE ? best : LEAST_ALLOWANCE;
}

struct blob *throttle_next(struct throttle *throttle, size_t in_flight, msec_t now, bool *pressing)
{
    turn_period(throttle, now);
    if (throttle->first == throttle->waiting.count || in_flight >= allowance(throttle))
        return NULL;
    struct blob *message = throttle->waiting.items[throttle->first++];

    throttle->unasked += message->size;
    *pressing = throttle->unasked >= allowance(throttle) / ACKS_PER_ALLOWANCE;
    if (*pressing)
        throttle->unasked = 0;
    return message;
}
