#include "oracle.h"

#include <signal.h>

#include "daemon.h"
#include "lib/wire/layout.h"
#include "policy.h"

static void world_free(void *arg)
{
    struct world *world = arg;

    for (struct rank *rank = world->ranks; rank < world->ranks + world->size; rank++)
        free(rank->answer);
    free(world->ranks);
    free(world->name);
    free(world);
}

static struct job *job_with_id(const struct sim *sim, uint32_t id)
{
    VEC_EACH (job, &sim->jobs)
        if ((*job)->id == id)
            return *job;
    violated(&sim->fate, "a world is started for a job that was not accepted");
}

static void add_world(struct sim *sim, const Start *start)
{
    const World *wire = start->world;
    struct world *world = agenda_keep(&sim->agenda, xmalloc(sizeof *world), world_free);
    uint32_t *node_of = layout_expand(wire);

    *world = (struct world){
        .job = job_with_id(sim, wire->job),
        .id = wire->id,
        .size = wire->size,
        .attempt = start->restart_count,
        .name = xstrdup(wire->name),
        .program = sim->programs.items[strtoul(start->spec->apps[0]->argv[0], NULL, 10)],
        .parent = wire->parent ? &sim_world_named(sim, wire->parent->world)->ranks[wire->parent->rank] : NULL,
        .acknowledged = !wire->parent,
        .window = start->output_window < sim->max_window ? start->output_window : sim->max_window,
        .fence_limit = wire->fence_limit,
        .ranks = xcalloc(wire->size, sizeof(struct rank)),
    };
    for (uint32_t number = 0; number < world->size; number++) {
        struct rank *rank = &world->ranks[number];

        *rank = (struct rank){.world = world,
                              .number = number,
                              .host = sim->hosts.items[node_of[number]],
                              .pipes = {{.rank = rank, .number = 1}, {.rank = rank, .number = 2}}};
    }
    free(node_of);
    EXPECT(&sim->fate, !map_put(&sim->worlds, world->id, world), "a world is started twice");
    EXPECT(&sim->fate, !world->job->ended && world->attempt <= world->job->spec->restarts,
           "a job is started too often");
    VEC_PUSH(&world->job->worlds, world);
    policy_world_started(world);
}

static void note_announcement(const struct sim *sim, const Gone *gone)
{
    const struct world *world = map_get(&sim->worlds, gone->world);

    for (size_t i = 0; i < gone->n_ranks; i++) {
        struct rank *rank = &world->ranks[gone->ranks[i]];

        EXPECT(&sim->fate,
               !rank->announced && (rank->life == RANK_DEAD || rank->host->given_up || sim->has_killed),
               "rank %u of world %u is announced as lost twice, or while it lives", rank->number, world->id);
        rank->announced = true;
    }
}

void oracle_head_sends(struct sim *sim, const Msg *msg)
{
    if (msg->body_case == MSG__BODY_START)
        add_world(sim, msg->start);
    else if (msg->body_case == MSG__BODY_REPLY && msg->reply->world && *msg->reply->world)
        sim_world_named(sim, msg->reply->world)->acknowledged = true;
    else if (msg->body_case == MSG__BODY_SIGNAL && msg->signal->signal == SIGKILL)
        sim->has_killed = true;
    else if (msg->body_case == MSG__BODY_GONE)
        note_announcement(sim, msg->gone);
}

static void expect_ended(const struct world *world, const char *when)
{
    for (const struct rank *rank = world->ranks; rank < world->ranks + world->size; rank++)
        EXPECT(&world->job->sim->fate, rank->life == RANK_DEAD || rank->host->given_up,
               "rank %u of world %u has not ended %s", rank->number, world->id, when);
}

/* A frozen host's ranks are frozen with its daemon, and have the millisecond in which it wakes. */
static bool is_running(const struct rank *rank)
{
    const struct actor *daemon = rank->life == RANK_ALIVE ? &rank->daemon->station.actor : NULL;

    return daemon && !rank->paused && !rank->stuck && daemon->paused_until < daemon->agenda->now;
}

static void expect_still(const struct world *world, const char *when)
{
    for (const struct rank *rank = world->ranks; rank < world->ranks + world->size; rank++)
        EXPECT(&world->job->sim->fate, !is_running(rank), "rank %u of world %u runs %s", rank->number,
               world->id, when);
}

/* Only a user who insists is not kept waiting for the leases. */
static bool ends_fenced(const struct job *job)
{
    return job->spec->restarts &&
           !((job->interrupted || job->client_gone || job->sim->stopping) && job->sim->has_killed);
}

void oracle_rank_may_run(const struct rank *rank)
{
    const struct job *job = rank->world->job;
    bool replaced = job->worlds.items[job->worlds.count - 1]->attempt > rank->world->attempt;

    EXPECT(&job->sim->fate, !is_running(rank) || !(replaced || (job->ended && ends_fenced(job))),
           "rank %u of world %u runs again after its try", rank->number, rank->world->id);
}

void oracle_daemon_woke(void *arg)
{
    const struct daemon *daemon = arg;

    VEC_EACH (rank, &daemon->ranks)
        oracle_rank_may_run(*rank);
}

void oracle_rank_started(const struct rank *rank)
{
    const struct job *job = rank->world->job;

    EXPECT(&job->sim->fate, job->sim->pool->one_job || rank->host->running <= rank->host->spec->slots,
           "ranks share a slot on %s", rank->host->spec->name);
    VEC_EACH (world, &job->worlds) {
        if ((*world)->attempt < rank->world->attempt) {
            expect_ended(*world, "at the restart");
            expect_still(*world, "beside the new try");
        }
    }
}

void oracle_world_drained(struct world *world)
{
    const struct actor *fate = &world->job->sim->fate;

    EXPECT(fate, !world->drained, "world %u is drained twice", world->id);
    world->drained = true;
    expect_ended(world, "when it is drained");
    for (const struct rank *rank = world->ranks; rank < world->ranks + world->size; rank++)
        for (const struct pipe *pipe = rank->pipes; pipe < rank->pipes + 2; pipe++)
            EXPECT(fate, pipe->received == pipe->written || rank_is_out_of_reach(rank),
                   "the end of the output of rank %u of world %u is lost", rank->number, world->id);
}

/* Until it has shown that it can dial, a host depends on the agents and hosts that it was started through. */
static bool has_lost_its_way(const struct host *host)
{
    const struct agent *agent = host->daemon && !host->tcp_ok ? host->daemon->agent : NULL;

    if (!agent || !agent->link)
        return false;
    if (agent->link->broken || agent->starter->listener.node == NODE_HEAD)
        return agent->link->broken;

    const struct host *starter = ((const struct daemon *)agent->starter)->host;
    return starter->harmed || starter->given_up || has_lost_its_way(starter);
}

void oracle_host_lost(struct sim *sim, struct host *host, const char *detail)
{
    bool suspended = sim->anyone_may_be_lost || has_lost_its_way(host);

    EXPECT(&sim->fate, !host->failed, "%s is lost twice", host->spec->name);
    EXPECT(&sim->fate, host->harmed || host->given_up || suspended,
           "%s is lost, though it came to no harm: %s", host->spec->name, detail);
    host->failed = host->given_up = true;
}

void oracle_job_ended(struct job *job)
{
    EXPECT(&job->sim->fate, !job->ended, "job %u ends twice", job->id);
    job->ended = true;
    VEC_EACH (world, &job->worlds) {
        expect_ended(*world, "at the end of its job");
        if (ends_fenced(job))
            expect_still(*world, "after the end of its job");
    }
}

void oracle_run_ended(const struct sim *sim, bool quiet)
{
    VEC_EACH (job, &sim->jobs)
        EXPECT(&sim->fate,
               sim->launcher_killed || !(*job)->id || (*job)->finished ||
                   ((*job)->ended && (*job)->client_gone),
               "job %u never ends", (*job)->id);
    VEC_EACH (station, &sim->network.stations)
        EXPECT(&(*station)->actor, (*station)->actor.dead, "it never ends");
    VEC_EACH (host, &sim->hosts)
        EXPECT(&sim->fate, !(*host)->running, "a rank is left on %s", (*host)->spec->name);
    EXPECT(&sim->fate, quiet, "the run never ends");
}
