#include "tree/core/throttle.h"

#include <string.h>

enum {
    PERIOD_MS = 1000,
    LEAST_WINDOW_BYTES = 64 << 10,
    ACKS_PER_WINDOW = 4,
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

static void advance_period(struct throttle *throttle, msec_t now)
{
    if (now < throttle->period_end)
        return;
    throttle->acked_before = now < throttle->period_end + PERIOD_MS ? throttle->acked : 0;
    throttle->acked = 0;
    throttle->period_end = now + PERIOD_MS;
}

void throttle_acked(struct throttle *throttle, size_t bytes, msec_t now)
{
    advance_period(throttle, now);
    throttle->acked += bytes;
}

/* As many bytes may be unacknowledged as have got through in one period. On a fast link that doubles with
 * each round trip. */
static size_t window(const struct throttle *throttle)
{
    size_t best = throttle->acked > throttle->acked_before ? throttle->acked : throttle->acked_before;

    return best > LEAST_WINDOW_BYTES ? best : LEAST_WINDOW_BYTES;
}

struct blob *throttle_next(struct throttle *throttle, size_t in_flight, msec_t now, bool *ack_now)
{
    advance_period(throttle, now);
    if (throttle->first == throttle->waiting.count || in_flight >= window(throttle))
        return NULL;
    struct blob *message = throttle->waiting.items[throttle->first++];

    throttle->unasked += message->size;
    *ack_now = throttle->unasked >= window(throttle) / ACKS_PER_WINDOW;
    if (*ack_now)
        throttle->unasked = 0;
    return message;
}
