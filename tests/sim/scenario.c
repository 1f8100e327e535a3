#include "scenario.h"

#include "client.h"
#include "faults.h"
#include "launcher.h"
#include "scale.h"

enum {
    MIN_HOSTS = 3,
    MAX_HOSTS = 50,
    MAX_POOL_JOBS = 24,
    MAX_GENERATIONS = 3,
    VALUE_SIZE = 16,
    HUGE_VALUE_SIZE = 150000, /* two make a message of several frames */
};

static void host_free(void *arg)
{
    struct host *host = arg;

    wire_free(host->spec);
    ledger_clear(&host->down);
    free(host);
}

struct host *scenario_add_host(struct sim *sim, const HostSpec *spec)
{
    struct agenda *agenda = &sim->agenda;
    struct host *host = agenda_keep(agenda, xcalloc(1, sizeof *host), host_free);
    bool here = sim->has_local_node && sim->hosts.count == 0;

    host->spec = wire_copy(spec);
    host->machine =
        here ? &sim->launch_machine : agenda_keep(agenda, xcalloc(1, sizeof(struct machine)), free);
    if (!here && sim->weather == WEATHER_STORM && between(agenda, 0, 8 * sim->pool->n_hosts) == 0) {
        host->ssh = ONE_OF(agenda, SSH_REFUSES, SSH_HANGS);
        host->harmed = true;
    }
    VEC_PUSH(&sim->hosts, host);
    return host;
}

static void prepare(struct sim *sim, uint64_t seed, bool tracing)
{
    *sim = (struct sim){.agenda = {.random = seed * 0x2545f4914f6cdd1d, .tracing = tracing}};
    sim->fate = actor_new(&sim->agenda, "fate");
    sim->pool = agenda_keep(&sim->agenda, wire_new(&pool_spec__descriptor), wire_free);
}

static void list_hosts(struct sim *sim, uint32_t count, uint32_t min_slots, uint32_t max_slots)
{
    for (uint32_t i = 0; i < count; i++) {
        HostSpec *spec = wire_new(&host_spec__descriptor);

        spec->name = xasprintf("n%u", i);
        spec->slots = between(&sim->agenda, min_slots, max_slots);
        WIRE_APPEND(sim->pool, hosts, spec);
    }
}

static void program_free(void *arg)
{
    struct program *program = arg;

    VEC_CLEAR(&program->steps);
    VEC_CLEAR(&program->mishaps);
    free(program);
}

static struct program *program_new(struct sim *sim, enum library library)
{
    struct program *program = agenda_keep(&sim->agenda, xcalloc(1, sizeof *program), program_free);

    program->library = library;
    program->value_size = VALUE_SIZE;
    VEC_PUSH(&sim->programs, program);
    return program;
}

#define ADD_STEPS(program, ...) \
    add_steps(program, (const enum step[]){__VA_ARGS__}, COUNT_OF(((const enum step[]){__VA_ARGS__})))

static void add_steps(struct program *program, const enum step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&program->steps, steps[i]);
}

static uint32_t write_program(struct sim *sim, JobSpec *spec, enum library library, unsigned generation);

static void add_init(struct program *program)
{
    if (program->library != LIBRARY_NONE)
        ADD_STEPS(program, STEP_INIT);
    if (program->library == LIBRARY_MPICH5)
        ADD_STEPS(program, STEP_ASK_TOPOLOGY);
}

static void add_work(struct sim *sim, JobSpec *spec, struct program *program, unsigned generation)
{
    uint32_t choice = between(&sim->agenda, 0, program->library == LIBRARY_NONE ? 3 : 10);

    if (choice < 2) {
        ADD_STEPS(program, STEP_SLEEP);
    } else if (choice < 4) {
        ADD_STEPS(program, STEP_WRITE);
    } else if (choice < 7) {
        ADD_STEPS(program, STEP_PUT, STEP_BARRIER, STEP_GET);
    } else if (choice < 8) {
        ADD_STEPS(program, STEP_PUBLISH, STEP_LOOKUP);
    } else if (choice < 9 && !generation) { /* a script's next program */
        ADD_STEPS(program, STEP_FINALIZE, STEP_SLEEP);
        add_init(program);
    } else if (generation + 1 < MAX_GENERATIONS && !program->child) {
        program->child = write_program(sim, spec, program->library, generation + 1);
        ADD_STEPS(program, STEP_SPAWN);
        if (program->library == LIBRARY_PMIX)
            ADD_STEPS(program, STEP_CONNECT_CHILDREN);
    }
}

static void add_mishap(struct sim *sim, JobSpec *spec, struct program *program)
{
    struct agenda *agenda = &sim->agenda;
    struct mishap mishap = {.kind = between(agenda, MISHAP_EXIT, MISHAP_HANG)};

    mishap.rank = between(agenda, 0, 1000);
    mishap.step = between(agenda, 0, program->steps.count);
    mishap.attempts = between(agenda, 1, 3);
    if (mishap.kind == MISHAP_HANG)
        spec->timeout_ms = roughly(agenda, 1, 20000);
    VEC_PUSH(&program->mishaps, mishap);
}

static uint32_t write_program(struct sim *sim, JobSpec *spec, enum library library, unsigned generation)
{
    struct agenda *agenda = &sim->agenda;
    uint32_t number = sim->programs.count;
    struct program *program = program_new(sim, library);

    program->max_sleep = ONE_OF(agenda, 10, 300, 3000, 15000);
    program->max_write = ONE_OF(agenda, 100, 100, 5000, 150000);
    if (sim->pool->n_hosts < 8 && percent(agenda, 20))
        program->value_size = HUGE_VALUE_SIZE;
    ADD_STEPS(program, STEP_SLEEP);
    add_init(program);
    if (library == LIBRARY_PMIX && generation)
        ADD_STEPS(program, STEP_CONNECT_PARENT);
    for (uint32_t left = between(agenda, 0, generation ? 3 : 6); left; left--)
        add_work(sim, spec, program, generation);
    if (percent(agenda, 80))
        ADD_STEPS(program, STEP_READ);
    if (library != LIBRARY_NONE)
        ADD_STEPS(program, STEP_FINALIZE);
    while (percent(agenda, 30))
        add_mishap(sim, spec, program);
    return number;
}

static void job_free(void *arg)
{
    struct job *job = arg;

    wire_free(job->spec);
    VEC_CLEAR(&job->worlds);
    free(job);
}

/* A job's name is its index. */
static struct job *job_new(struct sim *sim)
{
    struct job *job = agenda_keep(&sim->agenda, xmalloc(sizeof *job), job_free);

    *job = (struct job){.sim = sim,
                        .client = sim->jobs.count + 1,
                        .spec = wire_new(&job_spec__descriptor),
                        .bytes_per_ms = UINT32_MAX};
    job->spec->name = xasprintf("%zu", sim->jobs.count);
    job->spec->placement = wire_new(&placement__descriptor);
    job->spec->stdin_rank = -1;
    job->spec->grace_ms = -1;
    VEC_PUSH(&sim->jobs, job);
    return job;
}

static void set_app(struct job *job, uint32_t program, uint32_t size)
{
    App *app = wire_new(&app__descriptor);

    app->count = size;
    WIRE_APPEND(app, argv, xasprintf("%u", program));
    WIRE_APPEND(job->spec, apps, app);
}

static void choose_policy(struct sim *sim, JobSpec *spec)
{
    struct agenda *agenda = &sim->agenda;

    spec->placement->deal = ONE_OF(agenda, PLACEMENT__DEAL__FILL, PLACEMENT__DEAL__ROUND);
    spec->recoverable = percent(agenda, 35);
    spec->keep_going = percent(agenda, 10);
    spec->allow_no_finalize = percent(agenda, 10);
    spec->restarts = ONE_OF(agenda, 0, 0, 0, 1, 2, 4);
    wire_set(&spec->health_check, percent(agenda, 15) ? "check" : "");
    wire_set(&spec->events, "events");
    spec->spares = sim->pool->one_job ? ONE_OF(agenda, 0, 0, 1, 2) : 0;
    spec->grace_ms = ONE_OF(agenda, -1, -1, 0, 500);
    spec->fence_limit = ONE_OF(agenda, 0, 0, 10 * VALUE_SIZE);
    spec->preload_binary = percent(agenda, 15);
    spec->timeout_ms = percent(agenda, 5) ? roughly(agenda, 1, 5000) : 0;
}

static void add_job(struct sim *sim)
{
    struct agenda *agenda = &sim->agenda;
    struct job *job = job_new(sim);
    uint32_t slots = 0;

    choose_policy(sim, job->spec);
    for (size_t i = 0; i + job->spec->spares < sim->pool->n_hosts; i++)
        slots += sim->pool->hosts[i]->slots;

    uint32_t size =
        sim->pool->one_job ? between(agenda, (slots + 1) / 2, slots + 2) : roughly(agenda, 1, slots);
    set_app(job, write_program(sim, job->spec, between(agenda, LIBRARY_NONE, LIBRARY_PMIX), 0), size);
    job->pieces_left = between(agenda, 0, 3);
    job->bytes_per_ms = ONE_OF(agenda, 100, 1000, INT32_MAX);
    if (percent(agenda, 40)) {
        job->spec->stdin_rank = (int32_t)between(agenda, 0, size - 1);
        job->input_size = roughly(agenda, 0, 600000);
    }
    after(&sim->fate, sim->pool->one_job ? 0 : roughly(agenda, 0, 3000), client_submit, job);
}

static void choose_pool(struct sim *sim)
{
    struct agenda *agenda = &sim->agenda;
    uint32_t hosts = (percent(agenda, 30) ? between : roughly)(agenda, MIN_HOSTS, MAX_HOSTS);

    list_hosts(sim, hosts, 1, ONE_OF(agenda, 1, 2, 4));
    sim->pool->fanout = ONE_OF(agenda, 0, 2, 2, 3, 4, 32);
    sim->pool->host_timeout_ms = ONE_OF(agenda, 10000, 60000);
    sim->pool->start_timeout_ms = 60000;
    sim->pool->one_job = !percent(agenda, 30);
    sim->has_local_node = percent(agenda, 30);
    sim->starts = ONE_OF(agenda, TREE_HEAD_STARTS_TREE, TREE_HEAD_STARTS_TREE, TREE_HEAD_STARTS_TREE,
                         TREE_HEAD_STARTS_WINDOW, TREE_HEAD_STARTS_ALL);
    sim->no_onward_ssh = percent(agenda, 10);
    sim->network.firewall = sim->starts != TREE_HEAD_STARTS_ALL && percent(agenda, 10);
    sim->network.max_latency = ONE_OF(agenda, 1, 5, 50);
    sim->max_ssh_time = ONE_OF(agenda, 10, 300, 3000);
    sim->max_window = ONE_OF(agenda, 1024, 16384, INT32_MAX);
    sim->batch_ms = ONE_OF(agenda, 0, 0, 100);
    sim->weather = ONE_OF(agenda, WEATHER_CALM, WEATHER_ROUGH, WEATHER_ROUGH, WEATHER_STORM, WEATHER_STORM,
                          WEATHER_STORM);
    sim->outage_left = (msec_t)sim->pool->host_timeout_ms / 2;
    sim->audits = percent(agenda, 40);
}

void scenario_random(struct sim *sim, uint64_t seed, bool tracing)
{
    struct agenda *agenda = &sim->agenda;

    prepare(sim, seed, tracing);
    choose_pool(sim);
    for (uint32_t left = sim->pool->one_job ? 1 : roughly(agenda, 1, MAX_POOL_JOBS); left; left--)
        add_job(sim);
    for (uint32_t left = sim->weather == WEATHER_CALM ? 0 : between(agenda, 1, 10); left; left--)
        cues_add(sim, faults_strike);
    while (percent(agenda, 25))
        cues_add(sim, faults_kill_rank);
    while (percent(agenda, sim->pool->one_job ? 40 : 70))
        cues_add(sim, client_interfere);
    trace(&sim->fate,
          "%zu hosts, fan-out %u, time-out %u ms, starts %d, firewall %d, weather %d, %zu jobs, one job %d",
          sim->pool->n_hosts, sim->pool->fanout, (unsigned)sim->pool->host_timeout_ms, sim->starts,
          sim->network.firewall, sim->weather, sim->jobs.count, sim->pool->one_job);
    launcher_start(sim);
}

void scenario_scale(struct sim *sim, uint32_t hosts)
{
    prepare(sim, 0, false);
    list_hosts(sim, hosts, SCALE_RANKS_PER_HOST, SCALE_RANKS_PER_HOST);
    scale_prepare(sim);
    sim->pool->one_job = true;
    sim->pool->fanout = 32;
    sim->pool->host_timeout_ms = sim->pool->start_timeout_ms = 60000;
    sim->network.max_latency = 1;
    sim->min_ssh_time = 150;
    sim->max_ssh_time = 250;
    sim->max_window = UINT32_MAX;

    struct program *program = program_new(sim, LIBRARY_PMIX);
    program->value_size = SCALE_VALUE_SIZE;
    ADD_STEPS(program, STEP_INIT, STEP_SET_UP, STEP_BARRIER, STEP_MEET_PEERS, STEP_SYNC); /* MPI_Init */
    ADD_STEPS(program, STEP_COMPUTE, STEP_SYNC, STEP_FINALIZE);

    struct job *job = job_new(sim);
    set_app(job, 0, hosts * SCALE_RANKS_PER_HOST);
    launcher_start(sim);
    client_submit(job);
}
