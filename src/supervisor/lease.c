#include "supervisor/lease.h"

#include "lib/os/boot_clock.h"

struct host_lease {
    struct pause pause;
    struct event_base *loop;
    struct leftovers *leftovers;
    struct boot_timer *timer; /* NULL until there has been a lease */
};

struct host_lease *host_lease_new(struct event_base *loop, struct node *node, struct leftovers *leftovers,
                                  void (*deliver)(void *ctx, const Msg *msg), void *ctx)
{
    struct host_lease *lease = xmalloc(sizeof *lease);

    *lease = (struct host_lease){
        .pause = {.node = node, .deliver = deliver, .ctx = ctx}, .loop = loop, .leftovers = leftovers};
    return lease;
}

void host_lease_free(struct host_lease *lease)
{
    if (!lease)
        return;
    pause_clear(&lease->pause);
    boot_timer_free(lease->timer);
    free(lease);
}

/* A message can only put the deadline off, so the timer may stay as it is. */
void host_lease_receive(struct host_lease *lease, const Msg *msg)
{
    pause_receive(&lease->pause, msg, boot_clock_now());
}

static void follow_pause(struct host_lease *lease)
{
    leftovers_set_paused(lease->leftovers, lease->pause.repeat_delay && lease->pause.repeat_at != MSEC_NEVER);
    boot_timer_set(lease->timer, pause_deadline(&lease->pause));
}

static void on_timer(void *ctx)
{
    struct host_lease *lease = ctx;

    pause_tick(&lease->pause, boot_clock_now());
    follow_pause(lease);
}

void host_lease_set(struct host_lease *lease, msec_t until)
{
    if (!lease->timer)
        lease->timer = boot_timer_new(lease->loop, on_timer, lease);
    pause_set_lease(&lease->pause, until, boot_clock_now());
    follow_pause(lease);
}
