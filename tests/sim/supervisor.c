#include "supervisor.h"

#include "policy.h"
#include "process.h"

enum {
    MAX_LEFTOVER_LIFE_MS = 3000
};

static void report_leftovers(struct daemon *daemon, Leftovers__News what)
{
    daemon_send(daemon,
                &(Leftovers){WIRE(leftovers), .job = daemon->leftovers_of, .news = what,
                             .n_commands = what != LEFTOVERS__NEWS__PRESENT, .commands = (char *[]){"sleep"}}
                     .base);
}

/* The model has one state machine for all of a host's jobs, so only a job that is alone leaves any. */
void supervisor_rank_ended(struct rank *rank)
{
    struct daemon *daemon = rank->daemon;
    struct sim *sim = daemon->station.sim;

    if (sim->weather == WEATHER_CALM || !sim->pool->one_job || daemon->leftovers_of ||
        !percent(&sim->agenda, 3))
        return;
    daemon->leftovers_of = rank->world->job->id;
    local_job_set_leftovers(daemon->node, true, daemon_now(daemon));
    report_leftovers(daemon, LEFTOVERS__NEWS__PRESENT);
}

static void end_leftovers(void *arg)
{
    struct daemon *daemon = arg;

    daemon->lingers = false;
    if (!daemon->serving)
        return;
    report_leftovers(daemon, LEFTOVERS__NEWS__STOPPED);
    daemon->leftovers_of = 0;
    local_job_set_leftovers(daemon->node, false, daemon_now(daemon));
}

static void take_linger(struct daemon *daemon)
{
    struct actor *actor = &daemon->station.actor;

    if (!daemon->leftovers_of || daemon->lingers)
        return;
    VEC_EACH (rank, &daemon->ranks)
        EXPECT(actor, (*rank)->life == RANK_DEAD, "leftovers are to end while a rank runs");
    daemon->lingers = true;
    after(actor, roughly(actor->agenda, 0, MAX_LEFTOVER_LIFE_MS), end_leftovers, daemon);
}

/* The one job that has not ended among those that the host has heard of, or NULL. */
static const struct job *only_job(const struct daemon *daemon)
{
    const struct job *job = NULL;

    IDSET_EACH (id, &daemon->worlds) {
        const struct world *world = map_get(&daemon->station.sim->worlds, id);

        if (!world || (job && job != world->job))
            return NULL;
        job = world->job;
    }
    return job && !job->ended ? job : NULL;
}

void supervisor_kill(void *arg)
{
    struct daemon *daemon = arg;
    const struct job *job = only_job(daemon);
    bool runs = false;

    VEC_EACH (rank, &daemon->ranks) {
        if ((*rank)->world->job != job && !(*rank)->world->job->ended)
            return;
        runs |= (*rank)->world->job == job && (*rank)->life == RANK_ALIVE;
    }
    if (!runs || !daemon->serving || daemon->station.sim->pool->one_job || daemon->pause.waiting.count)
        return;
    trace(&daemon->station.actor, "loses the supervisor of job %u", job->id);
    VEC_EACH (rank, &daemon->ranks) {
        process_vanish(*rank);
        (*rank)->orphaned |= (*rank)->world->job == job;
    }
    daemon->lost_job = job->id;
    daemon->station.sim->lost_supervisor = true;
    daemon_replace_supervisor(daemon);
    daemon_send(daemon,
                &(SupervisorLost){WIRE(supervisor_lost), .job = job->id, .why = "it was killed"}.base);
}

static bool is_of_lost_job(const struct daemon *daemon, const struct world *world)
{
    return world && world->job->id == daemon->lost_job;
}

/* The node reports each further world of the job as lost too, until the job is cleaned up. */
static void refuse_start(struct daemon *daemon, struct world *world)
{
    for (struct rank *rank = world->ranks; rank < world->ranks + world->size; rank++) {
        if (rank->host == daemon->host) {
            rank->life = RANK_DEAD;
            rank->orphaned = true;
        }
    }
    daemon_send(daemon,
                &(SupervisorLost){WIRE(supervisor_lost), .job = daemon->lost_job, .why = "it is dead"}.base);
}

bool supervisor_intercept(struct daemon *daemon, const Msg *msg)
{
    const struct sim *sim = daemon->station.sim;
    struct world *started =
        msg->body_case == MSG__BODY_START ? map_get(&sim->worlds, msg->start->world->id) : NULL;

    switch (msg->body_case) {
    case MSG__BODY_LINGER:
        take_linger(daemon);
        return true;
    case MSG__BODY_CHECK:
        policy_run_check(daemon, msg->check);
        return true;
    case MSG__BODY_START:
        if (is_of_lost_job(daemon, started))
            refuse_start(daemon, started);
        return is_of_lost_job(daemon, started);
    case MSG__BODY_CLEAN:
        if (msg->clean->job == daemon->lost_job)
            daemon->lost_job = 0;
        return false;
    case MSG__BODY_RELEASE:
        return msg->release->job == daemon->lost_job;
    default:
        return false;
    }
}
