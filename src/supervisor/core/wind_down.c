#include "supervisor/core/wind_down.h"

#include <signal.h>

#include "lib/wire/grace.h"
#include "supervisor/core/state.h"

enum {
    SIGTERM_LAG_MS = 1000,               /* between a batch system's hosts */
    LONGEST_BATCH_GRACE_MS = 10 * 60000, /* in case its SIGKILL does not follow */
};

void wind_down_note(struct wind_down *wind_down, const Msg *msg, msec_t now)
{
    if (msg->body_case == MSG__BODY_START) {
        wind_down->job = msg->start->world->job;
        wind_down->grace = msg->start->spec->grace_ms >= 0 ? msg->start->spec->grace_ms : FAILURE_GRACE_MS;
        wind_down->stopped_at = 0;
    }
    if (msg->body_case == MSG__BODY_SIGNAL && msg->signal->stop && !msg->signal->world &&
        !wind_down->stopped_at)
        wind_down->stopped_at = now;
}

static bool is_fenced(const struct local_job *local)
{
    MAP_EACH (entry, &local->worlds)
        if (local->lapsed && ((const struct local_world *)entry->value)->leased)
            return true;
    return false;
}

bool wind_down_step(struct wind_down *wind_down, const struct local_job *local, msec_t now,
                    void (*deliver)(void *ctx, const Msg *msg), void *ctx)
{
    msec_t waited = now - wind_down->head_gone_at;

    if (local->worlds.count == 0 || is_fenced(local))
        return false;
    /* Slurm kills a launcher as soon as the script around it has died of the SIGTERM that begins its grace.
     */
    if (wind_down->in_allocation && (wind_down->terminated || waited < SIGTERM_LAG_MS))
        return waited < LONGEST_BATCH_GRACE_MS;
    if (!wind_down->head_vanished || wind_down->grace == 0)
        return false;

    Signal term = {WIRE(signal), .job = wind_down->job, .signal = SIGTERM, .stop = true};
    Linger linger = {WIRE(linger), .job = wind_down->job, .grace_ms = wind_down->grace};
    Msg msg = msg_wrap(wind_down->stopped_at ? &linger.base : &term.base);

    if (!wind_down->stopped_at || !local_job_has_ranks(local))
        deliver(ctx, &msg);
    return now < msec_max(wind_down->stopped_at, wind_down->head_gone_at) + wind_down->grace;
}
