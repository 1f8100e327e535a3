#include "tree/core/parent.h"

#include "lib/wire/msg.h"

enum {
    MOVE_DELAY = 1200, /* a shorter job never pays for TLS */
    MOVE_LATEST = 3000,
    MOVE_LOAD = 256 << 10,
    FIRST_PAUSE = 100,
    LONGEST_PAUSE = 300000,
};

static void set_trouble(struct parent_link *parent_link, const char *why)
{
    free(parent_link->trouble);
    parent_link->trouble = xstrdup(why);
}

static void set_listeners(struct parent_link *parent_link, const Listeners *listeners)
{
    Listeners *old = parent_link->listeners;

    parent_link->listeners = wire_copy(listeners);
    wire_free(old);
}

static bool is_broken(const struct parent_link *parent_link)
{
    return parent_link->give_up_at != MSEC_NEVER;
}

static bool is_urgent(const struct parent_link *parent_link)
{
    return is_broken(parent_link) || parent_link->silent;
}

/* Drops any dial in progress. */
static void dial_later(struct parent_link *parent_link, msec_t delay)
{
    parent_link->ops->dial(parent_link->ctx, NULL, 0, false);
    parent_link->dialing = false;
    parent_link->dial_at = delay == MSEC_NEVER || !parent_link->listeners->n_listeners
                               ? MSEC_NEVER
                               : parent_link->timeouts->now + delay;
    parent_link->dial_pause = FIRST_PAUSE;
    parent_link->move_by = delay == MOVE_DELAY ? parent_link->timeouts->now + MOVE_LATEST : 0;
}

void parent_link_init(struct parent_link *parent_link, const Boot *boot, void *link,
                      const struct tree_timeouts *timeouts, const struct tree_node_ops *ops, void *ctx)
{
    *parent_link = (struct parent_link){
        .timeouts = timeouts,
        .ops = ops,
        .ctx = ctx,
        .head_host = xstrdup(boot->head_host),
        .link = link,
        .stdio = link,
        .tcp_ok = !link,
        .heard = timeouts->now,
        .give_up_at = link ? MSEC_NEVER : timeouts->now + (msec_t)boot->patience_ms * 3 / 4};
    set_trouble(parent_link, "no answer");
    set_listeners(parent_link, &(Listeners){WIRE(listeners), .n_listeners = boot->n_listeners,
                                            .listeners = boot->listeners});
    dial_later(parent_link, link ? MOVE_DELAY : 0);
    if (link && boot->n_listeners)
        ops->probe(ctx, boot->listeners[0]);
}

void parent_link_clear(struct parent_link *parent_link)
{
    wire_free(parent_link->listeners);
    free(parent_link->head_host);
    free(parent_link->trouble);
}

void parent_link_heard(struct parent_link *parent_link)
{
    bool was_urgent = is_urgent(parent_link);

    parent_link->heard = parent_link->timeouts->now;
    parent_link->silent = false;
    parent_link->give_up_at = MSEC_NEVER;
    if (was_urgent)
        dial_later(parent_link, parent_link->link == parent_link->stdio ? 0 : MSEC_NEVER);
}

void parent_link_carried(struct parent_link *parent_link, size_t bytes)
{
    if (parent_link->link != parent_link->stdio || parent_link->stdio_load >= MOVE_LOAD)
        return;
    parent_link->stdio_load += bytes;
    if (parent_link->stdio_load >= MOVE_LOAD && !parent_link->dialing)
        dial_later(parent_link, 0);
}

void parent_link_put_off_move(struct parent_link *parent_link)
{
    msec_t later = msec_min(parent_link->timeouts->now + MOVE_DELAY, parent_link->move_by);

    if (parent_link->dial_at > parent_link->timeouts->now && parent_link->dial_at < later)
        parent_link->dial_at = later;
}

void parent_link_reparent(struct parent_link *parent_link, const Listeners *listeners)
{
    dial_later(parent_link, 0);
    set_listeners(parent_link, listeners);
}

void parent_link_rest(struct parent_link *parent_link)
{
    set_listeners(parent_link, &(Listeners){WIRE(listeners)});
    dial_later(parent_link, MSEC_NEVER);
    parent_link->give_up_at = MSEC_NEVER;
}

enum parent_link_turn parent_link_link_ended(struct parent_link *parent_link, void *link, const char *why)
{
    if (link == parent_link->stdio)
        parent_link->stdio = NULL;
    if (link != parent_link->link)
        return PARENT_LINK_STAY;
    set_trouble(parent_link, why);
    parent_link->link = parent_link->stdio;
    if (!parent_link->listeners->n_listeners)
        return PARENT_LINK_GIVE_UP;
    parent_link->give_up_at =
        msec_min(parent_link->give_up_at, parent_link->timeouts->now + parent_link->timeouts->timeout);
    dial_later(parent_link, 0);
    return parent_link->link ? PARENT_LINK_ATTACH : PARENT_LINK_STAY;
}

enum parent_link_turn parent_link_parent_gave_up(struct parent_link *parent_link, const char *why)
{
    const Listeners *all = parent_link->listeners;
    void *link = parent_link->link;

    if (!parent_link->tcp_ok || !all->n_listeners)
        return PARENT_LINK_GIVE_UP;
    set_listeners(parent_link, &(Listeners){WIRE(listeners), .n_listeners = 1,
                                            .listeners = all->listeners + all->n_listeners - 1});
    parent_link->tcp_ok = false; /* so that one failed dial is final */
    if (parent_link->stdio && parent_link->stdio != link)
        parent_link->ops->tree.drop(parent_link->ctx, parent_link->stdio);
    parent_link->stdio = NULL;
    parent_link->ops->tree.drop(parent_link->ctx, link);
    return parent_link_link_ended(parent_link, link, why);
}

enum parent_link_turn parent_link_dialed(struct parent_link *parent_link, void *link)
{
    if (parent_link->link && parent_link->link != parent_link->stdio)
        parent_link->ops->tree.drop(parent_link->ctx, parent_link->link);
    parent_link->link = link;
    parent_link->dialing = false;
    parent_link->tcp_ok = true;
    parent_link_heard(parent_link);
    dial_later(parent_link, MSEC_NEVER);
    return PARENT_LINK_ATTACH;
}

/* A refusal alone may be a firewall's, and a broken agent alone a network's fault: together they show
 * that the head is gone. A node that could never dial has no way back once the agent is gone. */
enum parent_link_turn parent_link_dial_failed(struct parent_link *parent_link, bool head_refused,
                                              const char *why)
{
    const struct tree_timeouts *timeouts = parent_link->timeouts;

    parent_link->dialing = false;
    set_trouble(parent_link, why);
    if (!parent_link->link && (head_refused || !parent_link->tcp_ok) &&
        !parent_link->ops->on_hold(parent_link->ctx))
        return PARENT_LINK_GIVE_UP;
    /* An agent's link tells nothing of the network, but a door that once answered and does no more does. */
    if (parent_link->silent && parent_link->tcp_ok && parent_link->link == parent_link->stdio)
        parent_link->give_up_at = msec_min(parent_link->give_up_at, timeouts->now + timeouts->timeout);
    parent_link->dial_at = timeouts->now + parent_link->dial_pause;
    parent_link->dial_pause = is_urgent(parent_link) ? msec_min(2 * parent_link->dial_pause, timeouts->beat)
                                                     : msec_min(4 * parent_link->dial_pause, LONGEST_PAUSE);
    return PARENT_LINK_STAY;
}

static msec_t silence_deadline(const struct parent_link *parent_link)
{
    bool watching = !is_urgent(parent_link) && parent_link->listeners->n_listeners;

    return watching ? parent_link->heard + parent_link->timeouts->patience : MSEC_NEVER;
}

msec_t parent_link_deadline(const struct parent_link *parent_link)
{
    return msec_min(silence_deadline(parent_link), msec_min(parent_link->dial_at, parent_link->give_up_at));
}

enum parent_link_turn parent_link_tick(struct parent_link *parent_link)
{
    msec_t now = parent_link->timeouts->now;

    if (is_broken(parent_link) && parent_link->ops->on_hold(parent_link->ctx)) /* the head is only stopped */
        parent_link->give_up_at = msec_max(parent_link->give_up_at, now + parent_link->timeouts->timeout);
    if (now >= parent_link->give_up_at)
        return PARENT_LINK_GIVE_UP;
    if (now >= silence_deadline(parent_link)) {
        parent_link->silent = true;
        dial_later(parent_link, 0);
    }
    if (now >= parent_link->dial_at) {
        parent_link->dial_at = MSEC_NEVER;
        parent_link->dialing = true;
        parent_link->ops->dial(parent_link->ctx, parent_link->listeners->listeners,
                               parent_link->listeners->n_listeners, is_urgent(parent_link));
    }
    return PARENT_LINK_STAY;
}

char *parent_link_explain(const struct parent_link *parent_link)
{
    return xasprintf("cannot reach the launcher on %s: %s", parent_link->head_host, parent_link->trouble);
}
