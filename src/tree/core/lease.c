#include "tree/core/lease.h"

enum {
    RENEWALS_PER_TIMEOUT = 10
};

bool lease_ask(struct lease *lease, const struct tree_timeouts *timeouts, uint32_t node,
               struct frame *request)
{
    if (timeouts->caller_now < lease_deadline(lease))
        return false;
    lease->ask_at = timeouts->caller_now + timeouts->timeout / RENEWALS_PER_TIMEOUT;
    *request = (struct frame){.type = FRAME_LEASE, .node = node, .seq = timeouts->caller_now};
    return true;
}

msec_t lease_deadline(const struct lease *lease)
{
    return lease->wanted ? lease->ask_at : MSEC_NEVER;
}

/* Only the head can bring a lease back that has run out: it may have restarted the job before it stopped. */
static bool prolong(struct lease *lease, const struct tree_timeouts *timeouts, msec_t until, bool by_head)
{
    if (until <= lease->until || (!by_head && timeouts->caller_now >= lease->until))
        return false;
    lease->until = until;
    return true;
}

bool lease_take(struct lease *lease, const struct tree_timeouts *timeouts, const struct frame *answer)
{
    if (answer->seq > (uint64_t)timeouts->caller_now || answer->ack > (uint64_t)timeouts->lease)
        return false;
    return prolong(lease, timeouts, (msec_t)(answer->seq + answer->ack), !(answer->flags & FRAME_BY_RELAY));
}

bool lease_head_stopped(struct lease *lease, const struct tree_timeouts *timeouts, msec_t when)
{
    lease->head_stopped_until = msec_max(lease->head_stopped_until, when + timeouts->lease);
    return prolong(lease, timeouts, lease->head_stopped_until, false);
}

bool lease_answer_for_head(const struct lease *lease, const struct tree_timeouts *timeouts,
                           const struct frame *request, struct frame *answer)
{
    if (request->type != FRAME_LEASE || timeouts->caller_now >= lease->head_stopped_until)
        return false;
    *answer = *request;
    answer->flags = FRAME_BY_RELAY;
    answer->ack = lease->head_stopped_until - timeouts->caller_now;
    return true;
}
