#include "faults.h"

#include <signal.h>

#include "launcher.h"
#include "oracle.h"
#include "process.h"
#include "supervisor.h"

enum {
    MAX_CUE_DELAY_MS = 3000
};

struct cue {
    struct sim *sim;
    void (*act)(struct sim *sim, struct host *host); /* NULL once it is cancelled */
    int stage;
    uint32_t count; /* of the moments of that stage that are still to come */
    struct host *host;
};

void cues_add(struct sim *sim, void (*act)(struct sim *sim, struct host *host))
{
    struct agenda *agenda = &sim->agenda;
    struct cue cue = {.sim = sim, .act = act};

    cue.stage =
        ONE_OF(agenda, STAGE_BOOT, STAGE_BOOT, MSG__BODY_HELLO, MSG__BODY_START, MSG__BODY_STARTED,
               MSG__BODY_PHASE, MSG__BODY_ARRIVE, MSG__BODY_RELEASE, MSG__BODY_REQUEST, MSG__BODY_REPLY,
               MSG__BODY_OUTPUT, MSG__BODY_CREDIT, MSG__BODY_INPUT, MSG__BODY_FILE_PIECE, MSG__BODY_SIGNAL,
               MSG__BODY_EXIT, MSG__BODY_DRAINED, MSG__BODY_CLEAN, STAGE_CLOSE);
    cue.count = percent(agenda, 40) ? 1 : roughly(agenda, 1, sim->pool->n_hosts);
    VEC_PUSH(&sim->cues, agenda_keep(agenda, xmemdup(&cue, sizeof cue), free));
}

static struct host *any_host(struct sim *sim)
{
    return sim->hosts.items[between(&sim->agenda, 0, sim->hosts.count - 1)];
}

static void perform(void *arg)
{
    struct cue *cue = arg;

    if (cue->act)
        cue->act(cue->sim, cue->host ? cue->host : any_host(cue->sim));
}

void cues_notice(struct sim *sim, int stage, struct host *host)
{
    VEC_EACH (cue, &sim->cues) {
        if ((*cue)->stage != stage || !(*cue)->count || --(*cue)->count)
            continue;
        (*cue)->host = percent(&sim->agenda, 50) ? host : NULL;
        after(&sim->fate, percent(&sim->agenda, 50) ? 0 : roughly(&sim->agenda, 0, MAX_CUE_DELAY_MS), perform,
              *cue);
    }
}

void cues_cancel(struct sim *sim)
{
    VEC_EACH (cue, &sim->cues)
        (*cue)->act = NULL;
}

void faults_kill_rank(struct sim *sim, struct host *host)
{
    if (!host->daemon)
        return;
    if (!sim->pool->one_job && percent(&sim->agenda, 50)) {
        after(&host->daemon->station.actor, 0, supervisor_kill, host->daemon);
        return;
    }
    VEC_EACH (rank, &host->daemon->ranks)
        if (percent(&sim->agenda, 60))
            process_end(*rank, 0, SIGKILL);
}

static msec_t lasts_until(struct sim *sim, msec_t time)
{
    msec_t end = sim->agenda.now + time;

    sim->calm_at = end > sim->calm_at ? end : sim->calm_at;
    return end;
}

/* In rough weather all outages together stay well short of the time-outs. */
static msec_t outage_time(struct sim *sim)
{
    msec_t time =
        between(&sim->agenda, 0,
                sim->weather == WEATHER_ROUGH ? sim->outage_left : 3 * (msec_t)sim->pool->host_timeout_ms);

    sim->outage_left -= sim->weather == WEATHER_ROUGH ? time : 0;
    return time;
}

static void harm(struct sim *sim, struct host *host)
{
    host->harmed |= sim->weather == WEATHER_STORM;
}

static void cut(struct sim *sim, struct host *host, unsigned side, msec_t until)
{
    if (host->machine->cut_until > until)
        return;
    trace(&sim->fate, "cuts %s off until %lld", host->spec->name, (long long)until);
    host->machine->side = side;
    host->machine->cut_until = until;
    sim->anyone_may_be_lost |= sim->weather == WEATHER_STORM && host->machine == &sim->launch_machine;
    harm(sim, host);
}

static void partition(struct sim *sim, struct host *host)
{
    msec_t until = lasts_until(sim, outage_time(sim));
    unsigned side = between(&sim->agenda, 1, 1000), share = ONE_OF(&sim->agenda, 0, 0, 30, 100);

    VEC_EACH (other, &sim->hosts)
        if (*other == host || percent(&sim->agenda, share))
            cut(sim, *other, side, until);
}

static void suspend(struct sim *sim, struct actor *actor, msec_t time)
{
    if (actor->paused_until > sim->agenda.now)
        return;
    actor->paused_until = lasts_until(sim, time);
    trace(&sim->fate, "pauses %s until %lld", actor->name, (long long)actor->paused_until);
}

/* Nothing takes the place of an agent before its daemon has reported, or behind a firewall. */
static void reset(struct sim *sim, struct link *link)
{
    struct agent *agent = link->agent;
    bool vital = agent && (sim->network.firewall || !agent->host->greeted);

    if (link->broken || (vital && sim->weather != WEATHER_STORM))
        return;
    trace(&sim->fate, "resets the %s between %s and %s", agent ? "agent" : "link", link->station->actor.name,
          link->peer->station->actor.name);
    link_reset(link);
    if (agent) {
        agent->host->harmed |= vital;
        agent_end(agent, false, "Connection reset");
    }
}

static void reset_links(struct sim *sim, const struct host *host)
{
    unsigned share = ONE_OF(&sim->agenda, 0, 0, 30, 100);

    VEC_EACH (link, &sim->network.links) {
        bool touches =
            (*link)->station->machine == host->machine || (*link)->peer->station->machine == host->machine;

        if (percent(&sim->agenda, touches ? 70 : share))
            reset(sim, *link);
    }
}

static void kill_daemon(struct sim *sim, struct host *host)
{
    const struct agent *agent = host->daemon->agent;
    struct link *last_words =
        agent->link ? agent->link->peer : NULL; /* that its supervisor reports the death on */

    trace(&sim->fate, "kills the daemon of %s", host->spec->name);
    harm(sim, host);
    if (last_words && !last_words->closed && percent(&sim->agenda, 50))
        link_send(host->daemon, last_words,
                  &(struct frame){.type = FRAME_DIED,
                                  .node = agent->boot->node,
                                  .seq = epoch_first(agent->boot->attempt)});
    daemon_die(host->daemon, "its daemon was killed");
}

/* Its peers hear nothing until it has booted again. */
static void crash(struct sim *sim, struct host *host)
{
    if (host->machine == &sim->launch_machine)
        return;
    trace(&sim->fate, "crashes %s", host->spec->name);
    cut(sim, host, UINT32_MAX - host->daemon->agent->boot->node, lasts_until(sim, outage_time(sim)));
    VEC_EACH (link, &host->daemon->station.links)
        link_reset(*link);
    daemon_die(host->daemon, NULL);
}

static void kill_launcher(struct sim *sim)
{
    trace(&sim->fate, "kills the launcher");
    sim->launcher_killed = true;
    station_exit(&sim->launcher->station);
}

void faults_strike(struct sim *sim, struct host *host)
{
    uint32_t choice = between(&sim->agenda, 0, sim->weather == WEATHER_STORM ? 99 : 59);

    lasts_until(sim, 0);
    if (choice < 25 || !host->daemon) {
        reset_links(sim, host);
    } else if (choice < 43) {
        partition(sim, host);
    } else if (choice < 53) {
        harm(sim, host);
        suspend(sim, &host->daemon->station.actor, outage_time(sim));
        after(&sim->fate, host->daemon->station.actor.paused_until + 1 - sim->agenda.now, oracle_daemon_woke,
              host->daemon);
    } else if (choice < 60) {
        suspend(sim, &sim->launcher->station.actor, roughly(&sim->agenda, 0, 5 * sim->pool->host_timeout_ms));
    } else if (choice < 80) {
        kill_daemon(sim, host);
    } else if (choice < 96) {
        crash(sim, host);
    } else {
        kill_launcher(sim);
    }
}
