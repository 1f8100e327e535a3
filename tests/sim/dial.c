#include "dial.h"

#include "daemon.h"
#include "launcher.h"

enum {
    URGENT_STAGGER = 250,
    PATIENT_STAGGER = 2000,
};

struct dial {
    struct daemon *daemon;
    msec_t stagger;
    bool refused; /* by the door tried last */
    size_t count, tried;
    uint32_t ports[];
};

/* Two double faults make a daemon end its subtree: a broken link before any dial has worked, which looks like
 * a firewall, and a broken link while the launcher is stopped for long. */
static bool may_despair(const struct daemon *daemon)
{
    const struct sim *sim = daemon->station.sim;
    msec_t pause = sim->launcher->station.actor.paused_until - daemon_now(daemon);

    return daemon->has_lost_link && (!daemon->has_dialled || pause > (msec_t)sim->pool->host_timeout_ms / 4);
}

static void give_up(struct dial *dial)
{
    struct daemon *daemon = dial->daemon;

    daemon->station.sim->anyone_may_be_lost |= may_despair(daemon);
    daemon->dial = NULL;
    branch_dial_failed(daemon->branch, dial->refused, "no door opens", daemon_now(daemon));

    struct link *doubted = branch_doubted_link(daemon->branch);
    if (doubted && network_outage(&daemon->station, doubted->peer->station->machine)) {
        link_reset(doubted);
        link_drop(daemon, doubted);
        daemon->station.ops->link_ended(daemon, doubted);
    }
}

static void knock(void *arg)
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
    bool reached = !self->network->firewall && !network_outage(self, other->machine);
    dial->refused = reached && other->actor.dead;
    if (!reached || other->actor.dead || other->actor.paused_until > daemon_now(daemon)) {
        after(&self->actor, dial->refused ? 1 : dial->stagger, knock, dial);
        return;
    }
    trace(&self->actor, "has dialled %s", other->actor.name);
    daemon->dial = NULL;
    daemon->has_dialled = true;
    branch_dialed(daemon->branch, link_new(self, other), daemon_now(daemon));
}

void dial_doors(void *ctx, Door *const *doors, size_t count, bool urgent)
{
    struct daemon *daemon = ctx;
    struct actor *actor = &daemon->station.actor;

    daemon->dial = NULL;
    if (!count)
        return;

    struct dial *dial = agenda_keep(actor->agenda, xmalloc(sizeof *dial + count * sizeof(uint32_t)), free);
    *dial =
        (struct dial){.daemon = daemon, .stagger = urgent ? URGENT_STAGGER : PATIENT_STAGGER, .count = count};
    for (size_t i = 0; i < count; i++)
        dial->ports[i] = doors[i]->port;
    daemon->dial = dial;
    after(actor, 3 * roughly(actor->agenda, 1, daemon->station.network->max_latency), knock, dial);
}
