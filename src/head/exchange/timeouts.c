#include "head/exchange/timeouts.h"

static struct timeout *at(const struct timeouts *timeouts, size_t position)
{
    return timeouts->heap.items[position - 1];
}

static void place(struct timeouts *timeouts, struct timeout *timeout, size_t position)
{
    timeouts->heap.items[position - 1] = timeout;
    timeout->position = position;
}

/* Puts `timeout` into the heap, which has a hole at `hole`. */
static void sift(struct timeouts *timeouts, struct timeout *timeout, size_t hole)
{
    size_t count = timeouts->heap.count;

    for (; hole > 1 && at(timeouts, hole / 2)->deadline > timeout->deadline; hole /= 2)
        place(timeouts, at(timeouts, hole / 2), hole);
    for (size_t child; (child = 2 * hole) <= count; hole = child) {
        child += child < count && at(timeouts, child + 1)->deadline < at(timeouts, child)->deadline;
        if (at(timeouts, child)->deadline >= timeout->deadline)
            break;
        place(timeouts, at(timeouts, child), hole);
    }
    place(timeouts, timeout, hole);
}

void timeouts_set(struct timeouts *timeouts, struct timeout *timeout, msec_t deadline)
{
    if (timeout->position) {
        struct timeout *last = timeouts->heap.items[--timeouts->heap.count];

        if (last != timeout)
            sift(timeouts, last, timeout->position);
        timeout->position = 0;
    }
    timeout->deadline = deadline;
    if (deadline != MSEC_NEVER) {
        VEC_PUSH(&timeouts->heap, timeout);
        sift(timeouts, timeout, timeouts->heap.count);
    }
}

msec_t timeouts_next(const struct timeouts *timeouts)
{
    return timeouts->heap.count ? at(timeouts, 1)->deadline : MSEC_NEVER;
}

void timeouts_run(struct timeouts *timeouts, struct exchange *exchange, msec_t now)
{
    while (timeouts->heap.count && timeouts_next(timeouts) <= now) {
        struct timeout *due = at(timeouts, 1);

        timeouts_set(timeouts, due, MSEC_NEVER);
        due->expire(exchange, due->owner);
    }
}
