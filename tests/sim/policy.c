#include "policy.h"

#include <string.h>

enum {
    QUICK_FAILURE_MS = 5000,
    FIRST_WAIT_MS = 500,
};

struct running_check {
    struct daemon *daemon;
    Checked answer;
};

static uint64_t verdict_key(const struct host *host, uint32_t job, uint32_t attempt)
{
    return hash_bytes((uint64_t[]){(uintptr_t)host, job, attempt}, 3 * sizeof(uint64_t));
}

static void end_check(void *arg)
{
    struct running_check *check = arg;
    struct daemon *daemon = check->daemon;

    map_put(&daemon->station.sim->verdicts,
            verdict_key(daemon->host, check->answer.job, check->answer.restart_count), &check->answer);
    daemon_send(daemon, &check->answer.base);
}

void policy_run_check(struct daemon *daemon, const Check *order)
{
    struct sim *sim = daemon->station.sim;
    struct agenda *agenda = &sim->agenda;

    if (!order->spec)
        return;
    bool hangs = percent(agenda, 1), fails = percent(agenda, 10);
    struct running_check *check = agenda_keep(agenda, xmalloc(sizeof *check), free);

    *check = (struct running_check){daemon,
                                    {WIRE(checked), .job = order->job, .restart_count = order->restart_count,
                                     .problem = fails ? "exited with status 1" : "", .output = "no GPU"}};
    VEC_EACH (job, &sim->jobs)
        (*job)->met_sick_host |= (*job)->id == order->job && (hangs || fails);
    if (!hangs)
        after(&daemon->station.actor, roughly(agenda, 0, 3000), end_check, check);
}

static void check_health(const struct world *world)
{
    const struct job *job = world->job;

    for (const struct rank *rank = world->ranks; rank < world->ranks + world->size; rank++) {
        const Checked *verdict =
            map_get(&job->sim->verdicts, verdict_key(rank->host, job->id, world->attempt));

        EXPECT(&job->sim->fate, verdict ? !*verdict->problem : world->parent != NULL,
               "job %u gets %s, which has not passed its health check", job->id, rank->host->spec->name);
    }
}

static bool has_lost_a_host(const struct sim *sim)
{
    VEC_EACH (host, &sim->hosts)
        if ((*host)->given_up || (*host)->harmed)
            return true;
    return false;
}

/* Only where nothing else has a claim on the spares, or can make them unfit. */
static void check_replacement(const struct world *world)
{
    struct job *job = world->job;

    if (job->blames < 2 || !job->spec->spares || job->met_sick_host || has_lost_a_host(job->sim) ||
        job->sim->weather != WEATHER_CALM)
        return;
    for (const struct rank *rank = world->ranks; rank < world->ranks + world->size; rank++)
        EXPECT(&job->sim->fate, rank->host != job->blamed, "job %u stays on %s, which keeps failing", job->id,
               rank->host->spec->name);
}

static void check_backoff(struct job *job, uint32_t attempt)
{
    msec_t now = job->sim->agenda.now, since = now - job->try_started;

    job->quick_tries = attempt && since < QUICK_FAILURE_MS ? job->quick_tries + 1 : 0;
    job->try_started = now;
    EXPECT(&job->sim->fate, job->quick_tries < 2 || since >= FIRST_WAIT_MS << (job->quick_tries - 2),
           "job %u does not back off", job->id);
}

void policy_world_started(const struct world *world)
{
    struct job *job = world->job;

    if (*job->spec->health_check)
        check_health(world);
    if (world->parent)
        return;
    check_replacement(world);
    check_backoff(job, world->attempt);
}

static const struct host *host_named(const struct sim *sim, const char *name)
{
    VEC_EACH (host, &sim->hosts)
        if (strcmp((*host)->spec->name, name) == 0)
            return *host;
    violated(&sim->fate, "an event names %s, which is no host", name);
}

void policy_take_event(struct job *job, const JobEvent *event)
{
    bool restarts = strcmp(event->kind, "restart") == 0;

    EXPECT(&job->sim->fate, job->id && (job->event_try == 0) == (strcmp(event->kind, "submit") == 0),
           "the events of job %u do not begin with its submission", job->id);
    EXPECT(&job->sim->fate, event->try_number == job->event_try + (restarts || job->event_try == 0),
           "an event of job %u has the wrong try", job->id);
    job->event_try = event->try_number;
    job->told_end |= strcmp(event->kind, "end") == 0;
    if (strcmp(event->kind, "failure") == 0 && event->status >= 0)
        job->failed_on = event->n_hosts ? host_named(job->sim, event->hosts[0]) : NULL;
    if (restarts) {
        job->blames = !job->failed_on ? 0 : job->failed_on == job->blamed ? job->blames + 1 : 1;
        job->blamed = job->failed_on;
        job->failed_on = NULL;
    }
}
