#include "node/tree_io.h"

#include "lib/os/boot_clock.h"
#include "tree/boot.h"
#include "tree/core/tree_node.h"
#include "tree/launch/bootstrap.h"
#include "tree/net/dialer.h"
#include "tree/relay.h"

struct uplink {
    struct relay relay;
    struct boot *boot;
    const struct uplink_ops *ops;
    void *ctx;
    struct branch *branch;
    struct dialer *dialer;
    struct alarm *alarm;
    msec_t lease; /* 0 once it has been told */
    /* Told on the loop's next turn, when the nodes below have been sent their part. */
    bool ended, closed;
    char *why;
};

static void settle(struct uplink *uplink)
{
    msec_t deadline = uplink->ended || uplink->closed || uplink->lease ? 0 : branch_deadline(uplink->branch);

    if (deadline && deadline != MSEC_NEVER)
        deadline += clock_now() - boot_clock_now();
    alarm_set(uplink->alarm, deadline);
}

static void end_link_if_cut_off(struct uplink *uplink)
{
    struct link *link = branch_doubted_link(uplink->branch);

    if (link && link_is_unreachable(link)) {
        branch_link_ended(uplink->branch, link, "the network does not answer", boot_clock_now());
        relay_drop(&uplink->relay, link);
    }
}

static void on_alarm(void *ctx)
{
    struct uplink *uplink = ctx;

    if (uplink->lease) {
        msec_t until = uplink->lease;

        uplink->lease = 0;
        uplink->ops->lease(uplink->ctx, until);
    }
    if (uplink->ended) {
        uplink->ended = false;
        uplink->ops->ended(uplink->ctx, uplink->why);
    }
    branch_tick(uplink->branch, boot_clock_now());
    end_link_if_cut_off(uplink);
    bool closed = uplink->closed;
    uplink->closed = false;
    settle(uplink);
    if (closed)
        uplink->ops->closed(uplink->ctx);
}

static void on_frame(void *ctx, struct link *link, const struct frame *frame)
{
    struct uplink *uplink = ctx;

    branch_receive(uplink->branch, link, frame, boot_clock_now());
    settle(uplink);
}

static void on_link_end(void *ctx, struct link *link, const char *why)
{
    struct uplink *uplink = ctx;

    branch_link_ended(uplink->branch, link, why, boot_clock_now());
    settle(uplink);
}

static void on_agent_end(void *ctx, const struct agent_end *end)
{
    struct uplink *uplink = ctx;

    branch_agent_ended(uplink->branch, end, boot_clock_now());
    settle(uplink);
}

static void on_connected(void *ctx, struct channel channel)
{
    struct uplink *uplink = ctx;

    uplink->boot->way = "TCP";
    branch_dialed(uplink->branch, relay_adopt(&uplink->relay, channel), boot_clock_now());
    settle(uplink);
}

static void on_dial_failed(void *ctx, bool head_refused, const char *why)
{
    struct uplink *uplink = ctx;

    branch_dial_failed(uplink->branch, head_refused, why, boot_clock_now());
    settle(uplink);
}

static void on_knock_heard(void *ctx)
{
    struct uplink *uplink = ctx;

    uplink->boot->way = "TCP";
    branch_knock_heard(uplink->branch, boot_clock_now());
    settle(uplink);
}

static void start(void *ctx, const Boot *boot)
{
    relay_launch(ctx, boot, NULL);
}

static void deliver(void *ctx, uint32_t node, const uint8_t *data, size_t size)
{
    struct uplink *uplink = ctx;

    uplink->ops->message(uplink->ctx, data, size);
}

static void note_closed(void *ctx)
{
    struct uplink *uplink = ctx;

    uplink->closed = true;
}

static void dial(void *ctx, Door *const *doors, size_t count, bool urgent)
{
    struct uplink *uplink = ctx;

    dialer_start(uplink->dialer, doors, count, urgent);
}

static void knock(void *ctx, Door *door)
{
    dialer_knock(((struct uplink *)ctx)->dialer, door);
}

static bool on_hold(void *ctx)
{
    return dialer_is_on_hold(((struct uplink *)ctx)->dialer);
}

static void note_ended(void *ctx, const char *why)
{
    struct uplink *uplink = ctx;
    const struct boot_link *link = uplink->boot->link;

    uplink->ended = true;
    uplink->lease = 0;
    uplink->why = why ? xstrdup(why) : NULL;
    if (why && link->orders->dials) /* a batch system's streams may reach a head that links do not */
        briefing_write_death(link->notes, uplink->boot->node, why);
}

static msec_t hold_confirmed(void *ctx, msec_t least)
{
    return dialer_hold_confirmed(((struct uplink *)ctx)->dialer, least);
}

static void note_lease(void *ctx, msec_t until)
{
    ((struct uplink *)ctx)->lease = until;
}

struct uplink *uplink_new(struct event_base *loop, struct reaper *reaper, struct boot *boot,
                          const struct uplink_ops *ops, void *ctx)
{
    static const struct relay_ops relay_ops = {on_frame, on_link_end, on_agent_end};
    static const struct dialer_ops dialer_ops = {on_connected, on_dial_failed, on_knock_heard};
    static const struct branch_ops branch_ops = {
        {relay_send, relay_drop, relay_door, start, relay_booted, relay_cancel, deliver, note_closed},
        dial,
        knock,
        on_hold,
        note_ended,
        hold_confirmed,
        note_lease};
    struct uplink *uplink = xcalloc(1, sizeof *uplink);
    struct boot_link *first = boot->link;
    struct link *link = NULL;

    relay_init(&uplink->relay, loop, reaper, METHOD_SSH, first->orders, &relay_ops);
    uplink->boot = boot;
    uplink->ops = ops;
    uplink->ctx = ctx;
    uplink->dialer = dialer_new(loop, uplink->relay.tls, &dialer_ops, uplink);
    uplink->alarm = alarm_new(loop, on_alarm, uplink);
    if (first->in >= 0)
        link = relay_adopt(&uplink->relay, (struct channel){first->in, first->out, NULL});
    if (boot->forked)
        link_share_arena(link);
    first->in = first->out = -1;
    uplink->branch = branch_new(first->orders, link, &branch_ops, uplink, boot_clock_now());
    settle(uplink);
    return uplink;
}

void uplink_free(struct uplink *uplink)
{
    if (!uplink)
        return;
    branch_free(uplink->branch);
    dialer_free(uplink->dialer);
    relay_clear(&uplink->relay);
    alarm_free(uplink->alarm);
    free(uplink->why);
    free(uplink);
}

void uplink_send(struct uplink *uplink, struct blob *message, bool bulk)
{
    branch_send(uplink->branch, message, bulk);
    settle(uplink);
}

void uplink_want_lease(struct uplink *uplink)
{
    branch_want_lease(uplink->branch);
    settle(uplink);
}

void uplink_close(struct uplink *uplink)
{
    uplink->ended = false;
    branch_close(uplink->branch, boot_clock_now());
    settle(uplink);
}
