#include "supervisor/lease.h"

#include "lib/os/boot_clock.h"

struct supervised_lease {
    struct pause pause;
    struct event_base *loop;
    struct leftovers *leftovers;
    struct boot_timer *timer; /* NULL until there has been a lease */
};

struct supervised_lease *supervisor_lease_new(struct event_base *loop, struct local_job *local,
                                              struct leftovers *leftovers,
                                              void (*deliver)(void *ctx, const Msg *msg), void *ctx)
{
    struct supervised_lease *lease = xmalloc(sizeof *lease);

    *lease = (struct supervised_lease){
        .pause = {.local = local, .deliver = deliver, .ctx = ctx}, .loop = loop, .leftovers = leftovers};
    return lease;
}

void supervisor_lease_free(struct supervised_lease *lease)
{
    if (!lease)
        return;
    pause_clear(&lease->pause);
    boot_timer_free(lease->timer);
    free(lease);
}

/* A message can only put the deadline off, so the timer may stay as it is. */
void supervisor_lease_receive(struct supervised_lease *lease, const Msg *msg)
{
    pause_receive(&lease->pause, msg, boot_clock_now());
}

static void follow_pause(struct supervised_lease *lease)
{
    leftovers_set_paused(lease->leftovers, lease->pause.repeat_delay && lease->pause.repeat_at != MSEC_NEVER);
    boot_timer_set(lease->timer, pause_deadline(&lease->pause));
}

static void on_timer(void *ctx)
{
    struct supervised_lease *lease = ctx;

    pause_tick(&lease->pause, boot_clock_now());
    follow_pause(lease);
}

void supervisor_lease_set(struct supervised_lease *lease, msec_t until)
{
    if (!lease->timer)
        lease->timer = boot_timer_new(lease->loop, on_timer, lease);
    pause_set_lease(&lease->pause, until, boot_clock_now());
    follow_pause(lease);
}
