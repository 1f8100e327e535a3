/* The time that a job's ranks get to save their work once the head is gone.
 *
 * It never prolongs a lease. A host cannot tell a lost head from being cut off itself, in which case a new
 * try may have begun elsewhere. So ranks whose lease has run out get no time, and are never continued. */
#pragma once

#include "supervisor/core/local_job.h"

/* With only `in_allocation` filled in, it has a head. */
struct wind_down {
    bool in_allocation;
    bool terminated;     /* a SIGTERM from outside has been seen */
    msec_t head_gone_at; /* 0 until then */
    bool head_vanished;  /* rather than was killed, or has told this host to end */

    uint32_t job;
    msec_t grace;
    msec_t stopped_at; /* when the ranks were first told to end; 0 until then */
};

/* Is shown every message that the job's state machine gets. */
void wind_down_note(struct wind_down *wind_down, const Msg *msg, msec_t now);
/* Call it often once `head_gone_at` is set. False means that whatever is left must be killed. `deliver` gets
 * the messages that the head would have sent, and must treat them as the head's: subject to the lease, and
 * shown to wind_down_note(). */
bool wind_down_step(struct wind_down *wind_down, const struct local_job *local, msec_t now,
                    void (*deliver)(void *ctx, const Msg *msg), void *ctx);
