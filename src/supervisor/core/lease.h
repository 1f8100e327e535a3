/* Keeps the ranks of jobs that can restart from running without a lease: they are paused while it has run
 * out, and none is started. Its times need not be on the supervisor's clock, but must go on while the host is
 * frozen. */
#pragma once

#include "lib/base/vec.h"
#include "supervisor/core/local_job.h"

/* With only the first three filled in, it has no lease yet. */
struct pause {
    struct local_job *local;
    /* Takes the head's messages, in their order. */
    void (*deliver)(void *ctx, const Msg *msg);
    void *ctx;

    msec_t until;
    msec_t repeat_at, repeat_delay; /* the delay is 0 unless the ranks are paused */
    VEC(Msg *) waiting;
};

/* Whether this starts ranks that need a lease. */
static inline bool pause_needs_lease(const Msg *msg)
{
    return msg->body_case == MSG__BODY_START && msg->start->spec->restarts;
}

void pause_clear(struct pause *pause);
/* Delivers the message, unless it or an earlier one must wait for a lease. */
void pause_receive(struct pause *pause, const Msg *msg, msec_t now);
void pause_set_lease(struct pause *pause, msec_t until, msec_t now);
msec_t pause_deadline(const struct pause *pause);
void pause_tick(struct pause *pause, msec_t now);
