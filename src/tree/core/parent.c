#include "tree/core/parent.h"

#include "lib/wire/msg.h"

enum {
    MOVE_DELAY = 1200, /* a shorter job never pays for TLS */
    MOVE_LATEST = 3000,
    MOVE_LOAD = 256 << 10,
    FIRST_PAUSE = 100,
    LONGEST_PAUSE = 300000,
};

static void set_trouble(struct tether *tether, const char *why)
{
    free(tether->trouble);
    tether->trouble = xstrdup(why);
}

static void set_doors(struct tether *tether, const Doors *doors)
{
    wire_free(tether->doors);
    tether->doors = wire_copy(doors);
}

static bool is_broken(const struct tether *tether)
{
    return tether->give_up_at != MSEC_NEVER;
}

static bool is_urgent(const struct tether *tether)
{
    return is_broken(tether) || tether->silent;
}

/* Drops any dial in progress. */
static void dial_later(struct tether *tether, msec_t delay)
{
    tether->ops->dial(tether->ctx, NULL, 0, false);
    tether->dialing = false;
    tether->dial_at = delay == MSEC_NEVER || !tether->doors->n_doors ? MSEC_NEVER : tether->pace->now + delay;
    tether->dial_pause = FIRST_PAUSE;
    tether->move_by = delay == MOVE_DELAY ? tether->pace->now + MOVE_LATEST : 0;
}

void tether_init(struct tether *tether, const Boot *boot, void *link, const struct pace *pace,
                 const struct branch_ops *ops, void *ctx)
{
    *tether =
        (struct tether){.pace = pace,
                        .ops = ops,
                        .ctx = ctx,
                        .head_host = xstrdup(boot->head_host),
                        .link = link,
                        .stdio = link,
                        .proven = !link,
                        .heard = pace->now,
                        .give_up_at = link ? MSEC_NEVER : pace->now + (msec_t)boot->patience_ms * 3 / 4};
    set_trouble(tether, "no answer");
    set_doors(tether, &(Doors){WIRE(doors), .n_doors = boot->n_doors, .doors = boot->doors});
    dial_later(tether, link ? MOVE_DELAY : 0);
    if (link && boot->n_doors)
        ops->knock(ctx, boot->doors[0]);
}

void tether_clear(struct tether *tether)
{
    wire_free(tether->doors);
    free(tether->head_host);
    free(tether->trouble);
}

void tether_heard(struct tether *tether)
{
    bool was_urgent = is_urgent(tether);

    tether->heard = tether->pace->now;
    tether->silent = false;
    tether->give_up_at = MSEC_NEVER;
    if (was_urgent)
        dial_later(tether, tether->link == tether->stdio ? 0 : MSEC_NEVER);
}

void tether_carried(struct tether *tether, size_t bytes)
{
    if (tether->link != tether->stdio || tether->stdio_load >= MOVE_LOAD)
        return;
    tether->stdio_load += bytes;
    if (tether->stdio_load >= MOVE_LOAD && !tether->dialing)
        dial_later(tether, 0);
}

void tether_put_off_move(struct tether *tether)
{
    msec_t later = msec_min(tether->pace->now + MOVE_DELAY, tether->move_by);

    if (tether->dial_at > tether->pace->now && tether->dial_at < later)
        tether->dial_at = later;
}

void tether_rehome(struct tether *tether, const Doors *doors)
{
    dial_later(tether, 0);
    set_doors(tether, doors);
}

void tether_rest(struct tether *tether)
{
    set_doors(tether, &(Doors){WIRE(doors)});
    dial_later(tether, MSEC_NEVER);
    tether->give_up_at = MSEC_NEVER;
}

enum tether_turn tether_link_ended(struct tether *tether, void *link, const char *why)
{
    if (link == tether->stdio)
        tether->stdio = NULL;
    if (link != tether->link)
        return TETHER_STAY;
    set_trouble(tether, why);
    tether->link = tether->stdio;
    if (!tether->doors->n_doors)
        return TETHER_GIVE_UP;
    tether->give_up_at = msec_min(tether->give_up_at, tether->pace->now + tether->pace->timeout);
    dial_later(tether, 0);
    return tether->link ? TETHER_ATTACH : TETHER_STAY;
}

enum tether_turn tether_dialed(struct tether *tether, void *link)
{
    if (tether->link && tether->link != tether->stdio)
        tether->ops->tree.drop(tether->ctx, tether->link);
    tether->link = link;
    tether->dialing = false;
    tether->proven = true;
    tether_heard(tether);
    dial_later(tether, MSEC_NEVER);
    return TETHER_ATTACH;
}

/* A refusal alone may be a firewall's, and a broken agent alone a network's fault: together they show
 * that the head is gone. A node that could never dial has no way back once the agent is gone. */
enum tether_turn tether_dial_failed(struct tether *tether, bool head_refused, const char *why)
{
    const struct pace *pace = tether->pace;

    tether->dialing = false;
    set_trouble(tether, why);
    if (!tether->link && (head_refused || !tether->proven) && !tether->ops->on_hold(tether->ctx))
        return TETHER_GIVE_UP;
    /* An agent's link tells nothing of the network, but a door that once answered and does no more does. */
    if (tether->silent && tether->proven && tether->link == tether->stdio)
        tether->give_up_at = msec_min(tether->give_up_at, pace->now + pace->timeout);
    tether->dial_at = pace->now + tether->dial_pause;
    tether->dial_pause = is_urgent(tether) ? msec_min(2 * tether->dial_pause, pace->beat)
                                           : msec_min(4 * tether->dial_pause, LONGEST_PAUSE);
    return TETHER_STAY;
}

static msec_t silence_deadline(const struct tether *tether)
{
    bool watching = !is_urgent(tether) && tether->doors->n_doors;

    return watching ? tether->heard + tether->pace->patience : MSEC_NEVER;
}

msec_t tether_deadline(const struct tether *tether)
{
    return msec_min(silence_deadline(tether), msec_min(tether->dial_at, tether->give_up_at));
}

enum tether_turn tether_tick(struct tether *tether)
{
    msec_t now = tether->pace->now;

    if (is_broken(tether) && tether->ops->on_hold(tether->ctx)) /* the head is only stopped */
        tether->give_up_at = msec_max(tether->give_up_at, now + tether->pace->timeout);
    if (now >= tether->give_up_at)
        return TETHER_GIVE_UP;
    if (now >= silence_deadline(tether)) {
        tether->silent = true;
        dial_later(tether, 0);
    }
    if (now >= tether->dial_at) {
        tether->dial_at = MSEC_NEVER;
        tether->dialing = true;
        tether->ops->dial(tether->ctx, tether->doors->doors, tether->doors->n_doors, is_urgent(tether));
    }
    return TETHER_STAY;
}

char *tether_explain(const struct tether *tether)
{
    return xasprintf("cannot reach the launcher on %s: %s", tether->head_host, tether->trouble);
}
