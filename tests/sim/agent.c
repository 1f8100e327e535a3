#include "agent.h"

#include "daemon.h"

static void agent_free(void *agent)
{
    wire_free(((struct agent *)agent)->boot);
    free(agent);
}

static bool must_wait(struct agent *agent, event_fn *retry)
{
    msec_t outage = network_outage(agent->starter, agent->host->machine);

    if (outage)
        after(&agent->starter->actor, outage, retry, agent);
    return outage;
}

static bool is_cancelled(const struct agent *agent)
{
    return map_get(&agent->starter->agents, agent->boot->node) != agent;
}

static void tell_end(void *arg)
{
    struct agent *agent = arg;

    if (is_cancelled(agent) || must_wait(agent, tell_end))
        return;
    map_remove(&agent->starter->agents, agent->boot->node);
    agent->starter->ops->agent_ended(agent->starter, &agent->end);
}

void agent_end(struct agent *agent, bool died, const char *detail)
{
    if (agent->over)
        return;
    agent->over = true;
    agent->end = (struct agent_end){agent->boot->node, died, detail, "", false};
    after(&agent->starter->actor, agent->starter->network->max_latency + 1, tell_end, agent);
}

static void log_in(void *arg)
{
    struct agent *agent = arg;
    const struct sim *sim = agent->starter->sim;

    if (is_cancelled(agent) || agent->host->ssh == SSH_HANGS || must_wait(agent, log_in))
        return;
    if (agent->host->ssh == SSH_REFUSES || (sim->no_onward_ssh && agent->starter->listener.node != NODE_HEAD))
        agent_end(agent, false, "Permission denied");
    else
        daemon_start(agent);
}

void agent_start(void *station, const Boot *boot)
{
    struct station *starter = station;
    struct sim *sim = starter->sim;
    struct agent *agent = agenda_keep(&sim->agenda, xmalloc(sizeof *agent), agent_free);
    PoolSpec timings = {WIRE(pool_spec), .host_timeout_ms = sim->pool->host_timeout_ms};
    Boot full = *boot;

    full.head_host = "head";
    full.pool = &timings;
    full.dials = sim->starts == TREE_HEAD_STARTS_ALL && !boot->here;
    full.moves_at_once |= !sim->scale && percent(&sim->agenda, 10); /* as in a large tree */
    *agent =
        (struct agent){.starter = starter, .host = sim->hosts.items[boot->node], .boot = wire_copy(&full)};
    map_put(&starter->agents, boot->node, agent);
    after(&starter->actor, boot->here ? 0 : roughly(&sim->agenda, sim->min_ssh_time, sim->max_ssh_time),
          log_in, agent);
}

bool agent_booted(void *station, uint32_t node)
{
    const struct agent *agent = map_get(&((struct station *)station)->agents, node);

    return agent && agent->daemon;
}

void agent_cancel(void *station, uint32_t node)
{
    struct agent *agent = map_remove(&((struct station *)station)->agents, node);

    if (agent && agent->link && !agent->link->closed)
        link_hang_up(agent->link);
}
