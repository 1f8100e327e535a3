#include "supervisor/core/lease.h"

#include "supervisor/core/state.h"

/* Whoever thaws a host may continue a rank just after it was paused, so the signal is repeated. */
enum {
    FIRST_REPEAT_MS = 5,
    LONGEST_REPEAT_MS = 1000,
};

void pause_clear(struct pause *pause)
{
    VEC_EACH (msg, &pause->waiting)
        wire_free(*msg);
    VEC_CLEAR(&pause->waiting);
}

void pause_receive(struct pause *pause, const Msg *msg, msec_t now)
{
    pause_tick(pause, now);
    if (pause->waiting.count || (pause_needs_lease(msg) && now >= pause->until))
        VEC_PUSH(&pause->waiting, wire_copy(msg));
    else
        pause->deliver(pause->ctx, msg);
}

void pause_set_lease(struct pause *pause, msec_t until, msec_t now)
{
    pause->until = until;
    pause_tick(pause, now);
    if (now >= until)
        return;
    pause->repeat_delay = 0;
    local_job_continue_leased(pause->local);
    VEC_EACH (msg, &pause->waiting)
        pause->deliver(pause->ctx, *msg);
    pause_clear(pause);
}

msec_t pause_deadline(const struct pause *pause)
{
    return pause->repeat_delay ? pause->repeat_at : pause->until;
}

void pause_tick(struct pause *pause, msec_t now)
{
    if (now < pause->until || now < pause_deadline(pause))
        return;
    pause->repeat_delay =
        pause->repeat_delay ? msec_min(2 * pause->repeat_delay, LONGEST_REPEAT_MS) : FIRST_REPEAT_MS;
    pause->repeat_at = local_job_pause_leased(pause->local) ? now + pause->repeat_delay : MSEC_NEVER;
}
