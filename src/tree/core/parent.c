#include "tree/core/parent.h"

#include "lib/wire/msg.h"

enum {
    MOVE_DELAY_MS = 1200, /* until the move to TCP, so that a shorter job never loads TLS */
    MOVE_LATEST_MS = 3000,
    MOVE_AFTER_BYTES = 256 << 10,
    NEXT_PIECE_MS = 1000, /* a move waits so long for the next piece of a message */
    FIRST_RETRY_MS = 100,
    LONGEST_RETRY_MS = 300000,
};

static void set_error(struct parent_link *parent, const char *why)
{
    free(parent->last_error);
    parent->last_error = xstrdup(why);
}

static void set_listeners(struct parent_link *parent, const Listeners *listeners)
{
    Listeners *old = parent->listeners;

    parent->listeners = wire_copy(listeners);
    wire_free(old);
}

static bool is_broken(const struct parent_link *parent)
{
    return parent->give_up_at != MSEC_NEVER;
}

static bool is_urgent(const struct parent_link *parent)
{
    return is_broken(parent) || parent->silent;
}

/* Drops any dial in progress. */
static void dial_later(struct parent_link *parent, msec_t delay)
{
    parent->ops->dial(parent->ctx, NULL, 0, false);
    parent->dialing = false;
    parent->dial_at =
        delay == MSEC_NEVER || !parent->listeners->n_listeners ? MSEC_NEVER : parent->timeouts->now + delay;
    parent->retry_delay = FIRST_RETRY_MS;
    parent->move_by = delay == MOVE_DELAY_MS ? parent->timeouts->now + MOVE_LATEST_MS : 0;
}

void parent_link_init(struct parent_link *parent, const Boot *boot, void *link,
                      const struct tree_timeouts *timeouts, const struct tree_node_ops *ops, void *ctx)
{
    *parent = (struct parent_link){
        .timeouts = timeouts,
        .ops = ops,
        .ctx = ctx,
        .head_host = xstrdup(boot->head_host),
        .link = link,
        .stdio = link,
        .tcp_ok = !link,
        .heard = timeouts->now,
        .give_up_at = link ? MSEC_NEVER : timeouts->now + (msec_t)boot->start_timeout_ms * 3 / 4};
    set_error(parent, "no answer");
    set_listeners(parent, &(Listeners){WIRE(listeners), .n_listeners = boot->n_listeners,
                                       .listeners = boot->listeners});
    dial_later(parent, link && !boot->moves_at_once ? MOVE_DELAY_MS : 0);
    if (link && boot->n_listeners)
        ops->probe(ctx, boot->listeners[0]);
}

void parent_link_clear(struct parent_link *parent)
{
    wire_free(parent->listeners);
    free(parent->head_host);
    free(parent->last_error);
}

void parent_link_heard(struct parent_link *parent)
{
    bool was_urgent = is_urgent(parent);

    parent->heard = parent->timeouts->now;
    parent->silent = false;
    parent->give_up_at = MSEC_NEVER;
    if (was_urgent)
        dial_later(parent, parent->link == parent->stdio ? 0 : MSEC_NEVER);
}

void parent_link_carried(struct parent_link *parent, size_t bytes)
{
    if (parent->link != parent->stdio || parent->stdio_bytes >= MOVE_AFTER_BYTES)
        return;
    parent->stdio_bytes += bytes;
    if (parent->stdio_bytes >= MOVE_AFTER_BYTES && !parent->dialing)
        dial_later(parent, 0);
}

void parent_link_delay_move(struct parent_link *parent)
{
    msec_t later = msec_min(parent->timeouts->now + MOVE_DELAY_MS, parent->move_by);

    if (parent->dial_at > parent->timeouts->now && parent->dial_at < later)
        parent->dial_at = later;
}

void parent_link_passed_down(struct parent_link *parent, const struct frame *frame)
{
    parent_link_carried(parent, frame->size);
    parent->stay_until = frame->flags & FRAME_MORE ? parent->timeouts->now + NEXT_PIECE_MS : 0;
}

void parent_link_reparent(struct parent_link *parent, const Listeners *listeners)
{
    dial_later(parent, 0);
    set_listeners(parent, listeners);
}

void parent_link_stop(struct parent_link *parent)
{
    set_listeners(parent, &(Listeners){WIRE(listeners)});
    dial_later(parent, MSEC_NEVER);
    parent->give_up_at = MSEC_NEVER;
}

enum parent_link_action parent_link_ended(struct parent_link *parent, void *link, const char *why)
{
    if (link == parent->stdio)
        parent->stdio = NULL;
    if (link != parent->link)
        return PARENT_LINK_STAY;
    set_error(parent, why);
    parent->link = parent->stdio;
    if (!parent->listeners->n_listeners)
        return PARENT_LINK_GIVE_UP;
    parent->give_up_at = msec_min(parent->give_up_at, parent->timeouts->now + parent->timeouts->timeout);
    dial_later(parent, 0);
    return parent->link ? PARENT_LINK_ATTACH : PARENT_LINK_STAY;
}

enum parent_link_action parent_link_abandoned(struct parent_link *parent, const char *why)
{
    const Listeners *all = parent->listeners;
    void *link = parent->link;

    if (!parent->tcp_ok || !all->n_listeners)
        return PARENT_LINK_GIVE_UP;
    set_listeners(parent, &(Listeners){WIRE(listeners), .n_listeners = 1,
                                       .listeners = all->listeners + all->n_listeners - 1});
    parent->tcp_ok = false; /* so that one failed dial is final */
    if (parent->stdio && parent->stdio != link)
        parent->ops->tree.drop(parent->ctx, parent->stdio);
    parent->stdio = NULL;
    parent->ops->tree.drop(parent->ctx, link);
    return parent_link_ended(parent, link, why);
}

enum parent_link_action parent_link_dialed(struct parent_link *parent, void *link)
{
    if (parent->link && parent->link != parent->stdio)
        parent->ops->tree.drop(parent->ctx, parent->link);
    parent->link = link;
    parent->dialing = false;
    parent->tcp_ok = true;
    parent_link_heard(parent);
    dial_later(parent, MSEC_NEVER);
    return PARENT_LINK_ATTACH;
}

/* A refused connection alone may come from a firewall, and a broken ssh alone from a network fault; both
 * together show that the head is gone. A node whose TCP has never worked has no way back once ssh is gone. */
enum parent_link_action parent_link_dial_failed(struct parent_link *parent, bool head_refused,
                                                const char *why)
{
    const struct tree_timeouts *timeouts = parent->timeouts;

    parent->dialing = false;
    set_error(parent, why);
    if (!parent->link && (head_refused || !parent->tcp_ok) && !parent->ops->on_hold(parent->ctx))
        return PARENT_LINK_GIVE_UP;
    /* We cannot ask ssh's streams whether the network is down. But if they are silent, and a listener that
     * used to answer no longer does, count them as broken. */
    if (parent->silent && parent->tcp_ok && parent->link == parent->stdio)
        parent->give_up_at = msec_min(parent->give_up_at, timeouts->now + timeouts->timeout);
    parent->dial_at = timeouts->now + parent->retry_delay;
    parent->retry_delay = is_urgent(parent) ? msec_min(2 * parent->retry_delay, timeouts->heartbeat)
                                            : msec_min(4 * parent->retry_delay, LONGEST_RETRY_MS);
    return PARENT_LINK_STAY;
}

static msec_t silence_deadline(const struct parent_link *parent)
{
    bool watching = !is_urgent(parent) && parent->listeners->n_listeners;

    return watching ? parent->heard + parent->timeouts->suspect : MSEC_NEVER;
}

static msec_t dial_deadline(const struct parent_link *parent)
{
    return is_urgent(parent) ? parent->dial_at : msec_max(parent->dial_at, parent->stay_until);
}

msec_t parent_link_deadline(const struct parent_link *parent)
{
    return msec_min(silence_deadline(parent), msec_min(dial_deadline(parent), parent->give_up_at));
}

enum parent_link_action parent_link_tick(struct parent_link *parent)
{
    msec_t now = parent->timeouts->now;

    if (is_broken(parent) && parent->ops->on_hold(parent->ctx)) /* the head is only stopped */
        parent->give_up_at = msec_max(parent->give_up_at, now + parent->timeouts->timeout);
    if (now >= parent->give_up_at)
        return PARENT_LINK_GIVE_UP;
    if (now >= silence_deadline(parent)) {
        parent->silent = true;
        dial_later(parent, 0);
    }
    if (now >= dial_deadline(parent)) {
        parent->dial_at = MSEC_NEVER;
        parent->dialing = true;
        parent->ops->dial(parent->ctx, parent->listeners->listeners, parent->listeners->n_listeners,
                          is_urgent(parent));
    }
    return PARENT_LINK_STAY;
}

char *parent_link_explain(const struct parent_link *parent)
{
    return xasprintf("cannot reach the launcher on %s: %s", parent->head_host, parent->last_error);
}
