#include "dial.h"

#include "daemon.h"
#include "launcher.h"

enum {
    URGENT_STAGGER_MS = 250,
    PATIENT_STAGGER_MS = 2000,
    PROBE_INTERVAL_MS = 1000,
};

struct dial {
    struct daemon *daemon;
    msec_t stagger;
    bool refused; /* by the listener tried last */
    size_t count, tried;
    uint32_t ports[];
};

static bool can_reach(const struct station *self, const struct station *other)
{
    return !self->network->firewall && !network_outage(self, other->machine);
}

static void give_up(struct dial *dial)
{
    struct daemon *daemon = dial->daemon;

    /* A broken link before any connection has got through looks like a firewall, and ends the subtree. */
    daemon->station.sim->anyone_may_be_lost |= daemon->has_lost_link && !daemon->can_dial;
    daemon->dial = NULL;
    tree_node_dial_failed(daemon->tree, dial->refused, "no listener answers", daemon_now(daemon));

    struct link *doubted = tree_node_doubted_link(daemon->tree);
    if (doubted && network_outage(&daemon->station, doubted->peer->station->machine)) {
        link_reset(doubted);
        link_drop(daemon, doubted);
        daemon->station.ops->link_ended(daemon, doubted);
    }
}

static void call(void *arg)
{
    struct dial *dial = arg;
    struct daemon *daemon = dial->daemon;
    struct station *self = &daemon->station;

    if (daemon->dial != dial)
        return;
    if (dial->tried == dial->count) {
        give_up(dial);
        return;
    }

    struct station *other = self->network->stations.items[dial->ports[dial->tried++]];
    bool reached = can_reach(self, other);
    dial->refused = reached && other->actor.dead;
    if (!daemon->on_hold)
        daemon->held_since = daemon_now(daemon);
    daemon->on_hold |= reached && other == &self->sim->launcher->station;
    if (!reached || other->actor.dead || other->actor.paused_until > daemon_now(daemon)) {
        after(&self->actor, dial->refused ? 1 : dial->stagger, call, dial);
        return;
    }
    trace(&self->actor, "has dialled %s", other->actor.name);
    daemon->dial = NULL;
    daemon->can_dial = true;
    tree_node_dialed(daemon->tree, link_new(self, other), daemon_now(daemon));
}

void dial_listeners(void *ctx, Listener *const *listeners, size_t count, bool urgent)
{
    struct daemon *daemon = ctx;
    struct actor *actor = &daemon->station.actor;

    daemon->dial = NULL;
    if (!count) {
        daemon->on_hold = false;
        return;
    }

    struct dial *dial = agenda_keep(actor->agenda, xmalloc(sizeof *dial + count * sizeof(uint32_t)), free);
    *dial = (struct dial){
        .daemon = daemon, .stagger = urgent ? URGENT_STAGGER_MS : PATIENT_STAGGER_MS, .count = count};
    for (size_t i = 0; i < count; i++)
        dial->ports[i] = listeners[i]->port;
    daemon->dial = dial;
    after(actor, 3 * roughly(actor->agenda, 1, daemon->station.network->max_latency), call, dial);
}

static void hear_probe(void *arg)
{
    struct daemon *daemon = arg;

    daemon->can_dial = true;
    tree_node_probe_heard(daemon->tree, daemon_now(daemon));
}

void dial_probe(void *ctx, Listener *listener)
{
    struct station *self = ctx, *other = self->network->stations.items[listener->port];

    if (can_reach(self, other) && !other->actor.dead)
        after(&self->actor, 2 * network_latency(self, other->machine), hear_probe, self);
}

bool dial_is_on_hold(void *ctx)
{
    struct daemon *daemon = ctx;
    const struct station *head = &daemon->station.sim->launcher->station;

    daemon->on_hold &= can_reach(&daemon->station, head) && !head->actor.dead;
    return daemon->on_hold;
}

/* A head that runs would have answered the call. */
msec_t dial_hold_confirmed(void *ctx, msec_t least)
{
    struct daemon *daemon = ctx;
    msec_t now = daemon_now(daemon), held = now - daemon->held_since, ago = held % PROBE_INTERVAL_MS;
    bool stopped = daemon->station.sim->launcher->station.actor.paused_until > now;

    return dial_is_on_hold(daemon) && stopped && held - ago > least ? ago : MSEC_NEVER;
}
