#include "supervisor/exec.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "lib/os/pipes.h"
#include "supervisor/core/host_env.h"
#include "supervisor/crashes.h"
#include "supervisor/error_file.h"
#include "supervisor/job_dirs.h"
#include "supervisor/pmi_sockets.h"
#include "supervisor/rank_command.h"
#include "supervisor/reap.h"
#include "supervisor/spawner.h"
#include "supervisor/state.h"
#include "supervisor/stdout.h"

enum {
    MAX_SPAWNING = 4 * SUPERVISOR_SPAWNERS
};

struct supervised_spawn {
    struct exec_request spawn; /* first, since the spawner hands it back */
    struct supervised_rank *rank;
    struct strv argv, env;
    VEC(struct spawn_limit) limits;
};

static struct spawn_mask mask_of(hwloc_const_bitmap_t set)
{
    int last = hwloc_bitmap_last(set);
    struct spawn_mask mask = {.count = (last > 0 ? last : 0) / (CHAR_BIT * sizeof *mask.words) + 1};

    mask.words = xcalloc(mask.count, sizeof *mask.words);
    for (size_t i = 0; i < mask.count; i++)
        mask.words[i] = hwloc_bitmap_to_ith_ulong(set, i);
    return mask;
}

static void build_env(const struct supervised_rank *rank, const App *app, struct strv *env)
{
    const struct supervised_world *world = rank->world;
    const struct supervised_app *found = rank->app;
    size_t index = rank - world->ranks;
    const struct strv *bound = &world->bindings[index].env;

    strv_extend(env, world->env.items, world->env.count);
    env_putf(env, "PWD=%s", found->directory);
    if (found->home)
        env_putf(env, "HOME=%s", found->home);
    env_for_rank(&world->here, index, env);
    if (found->wants_ompi_env)
        env_for_open_mpi(&world->supervisor->identity, &world->here, index, found->directory, env);
    host_env_for_app(&world->supervisor->identity, world->start->spec, app, env);
    for (size_t i = 0; i < bound->count; i++)
        env_put(env, bound->items[i]);
    error_file_put_env(rank, env);
    if (!rank->streams[0].terminal)
        buffering_put_env(&found->buffering,
                          found->buffering.python ? supervisor_job_python_dir(world->job) : NULL, env);
    crashes_put_env(rank, app, env);
    supervisor_pmi_put_env(rank, env);
    pmix_service_rank_env(world->supervisor->pmix, world->id, rank->id, env);
}

static void describe_process(struct supervised_spawn *request)
{
    const struct supervised_world *world = request->rank->world;
    const JobSpec *spec = world->start->spec;
    size_t index = request->rank - world->ranks;
    const App *app = spec->apps[world->request.apps[index]];
    const struct binding *binding = &world->bindings[index];
    struct exec_request *spawn = &request->spawn;

    spawn->file = rank_command(request->rank, app, &request->argv);
    build_env(request->rank, app, &request->env);
    VEC_PUSH(&request->limits,
             (struct spawn_limit){RLIMIT_NOFILE, world->supervisor->config->facts->rank_file_limit});
    for (size_t i = 0; i < spec->n_limits; i++)
        VEC_PUSH(&request->limits,
                 (struct spawn_limit){(int)spec->limits[i]->resource, spec->limits[i]->soft});
    spawn->directory = request->rank->app->directory;
    spawn->argv = request->argv.items;
    spawn->env = request->env.items;
    spawn->umask = spec->umask;
    spawn->limits = request->limits.items;
    spawn->limit_count = request->limits.count;
    if (!hwloc_topology_is_thissystem(world->supervisor->topology))
        return; /* its processors are not this host's */
    if (binding->cpus)
        spawn->cpus = mask_of(binding->cpus);
    if (binding->memory) {
        spawn->memory = mask_of(binding->memory);
        spawn->memory_policy = binding->memory_policy;
    }
}

static void request_free(struct supervised_spawn *request)
{
    const int *fds = request->spawn.fds;

    for (int i = 0; i < 4; i++)
        if (fds[i] > STDERR_FILENO && fds[i] != request->rank->world->supervisor->dev_null)
            close(fds[i]);
    free(request->spawn.cpus.words);
    free(request->spawn.memory.words);
    strv_clear(&request->argv);
    strv_clear(&request->env);
    VEC_CLEAR(&request->limits);
    request->rank->spawn = NULL;
    free(request);
}

/* `refusal` is NULL for one that was cancelled. */
static void never_started(struct supervised_rank *rank, Refusal *refusal)
{
    rank->world->unstarted--;
    supervisor_close_streams(rank);
    rank->exit = (Exit){WIRE(exit), .refusal = refusal};
    supervisor_report_exit(rank);
}

static void refuse(struct supervised_rank *rank, struct failure *failure)
{
    never_started(rank, &(Refusal){WIRE(refusal), .status = failure->status, .text = failure->error.text,
                                   .hint = failure->error.hint});
}

static void started(struct supervised_rank *rank, pid_t pid)
{
    struct supervised_world *world = rank->world;
    struct local_process process = {.pid = pid,
                                    .terminal = {rank->streams[0].terminal, rank->streams[1].terminal},
                                    .at_home = rank->app->at_home};
    char *cpus = NULL;

    if (world->start->spec->report_bindings)
        process.cpus = cpus =
            binding_describe(world->supervisor->topology, &world->bindings[rank - world->ranks]);
    rank->pid = pid;
    rank->state = RANK_RUNNING;
    world->unstarted--;
    local_job_rank_started(world->supervisor->local, world->id, rank->id, &process, clock_now());
    supervisor_rearm(world->supervisor);
    free(cpus);
}

/* A rank's end is reported only once all have started. No stream is read before then, and its last output
 * should go ahead of its Exit. */
static void report_early_deaths(struct supervisor *supervisor, uint32_t world_id)
{
    struct supervised_world *world;

    for (size_t i = 0;
         (world = map_get(&supervisor->worlds, world_id)) && !world->unstarted && i < world->count; i++)
        if (world->ranks[i].state == RANK_DEAD)
            supervisor_report_exit(&world->ranks[i]);
}

static void on_spawned(void *arg)
{
    struct supervised_rank *rank = ((struct supervised_spawn *)arg)->rank;
    struct supervisor *supervisor = rank->world->supervisor;
    uint32_t world_id = rank->world->id;
    struct failure failure = rank->spawn->spawn.failure;
    pid_t pid = rank->spawn->spawn.pid;

    LIST_REMOVE(rank, link);
    rank->world->spawning--;
    request_free(rank->spawn);
    if (supervisor->closing)
        return;
    if (failure.status) {
        refuse(rank, &failure);
    } else if (!pid) {
        never_started(rank, NULL);
    } else {
        started(rank, pid);
        if (rank->reaped)
            supervisor_rank_died(rank);
        else
            reaper_watch(supervisor->reaper, pid, supervisor_rank_reaped, rank);
    }
    struct supervised_world *world = map_get(&supervisor->worlds, world_id);
    if (world)
        supervisor_spawn_more(world);
}

static void refuse_for_errno(struct supervised_rank *rank, int errnum)
{
    struct failure failure = {.status = STATUS_TUTTI};

    error_set(&failure.error, "cannot make a pipe: %s", strerror(errnum));
    if (errnum == EMFILE)
        error_hint(&failure.error,
                   "have the hard limit of %zu open files raised (ulimit -Hn), or run fewer ranks",
                   pipes_limit());
    else if (errnum == ENFILE)
        error_hint(&failure.error, "raise fs.file-max or fs.pipe-user-pages-hard, or run fewer ranks");
    refuse(rank, &failure);
}

/* A thread waits while its child execs, so two take turns, and more in a wide world. */
static struct worker *spawner_for(const struct supervised_rank *rank)
{
    const struct supervised_world *world = rank->world;
    int threads = world->count > MAX_SPAWNING ? SUPERVISOR_SPAWNERS : 2;
    struct worker **spawner = &world->supervisor->spawners[(rank - world->ranks) % threads];

    if (!*spawner)
        *spawner = worker_new(world->supervisor->loop);
    return *spawner;
}

static void submit(struct supervised_rank *rank)
{
    struct supervisor *supervisor = rank->world->supervisor;
    struct supervised_spawn *request = xcalloc(1, sizeof *request);

    request->rank = rank;
    if (!supervisor_open_streams(rank, request->spawn.fds) ||
        !supervisor_pmi_open(rank, &request->spawn.fds[3])) {
        int errnum = errno;

        request_free(request);
        refuse_for_errno(rank, errnum);
        return;
    }
    describe_process(request);
    rank->spawn = request;
    rank->state = RANK_SPAWNING;
    rank->world->spawning++;
    LIST_INSERT_HEAD(&supervisor->spawning, rank, link);
    spawner_start(spawner_for(rank), &request->spawn, on_spawned);
}

static void adopt_singleton(struct supervised_rank *rank)
{
    struct supervised_world *world = rank->world;
    struct failure failure = {.status = STATUS_TUTTI};

    if (!supervisor_pmi_join_singleton(rank, &failure.error)) {
        refuse(rank, &failure);
        return;
    }
    started(rank, (pid_t)world->start->spec->singleton_pid);
    for (int stream = 1; stream <= 2; stream++) /* it keeps the streams that it has */
        local_job_output(world->supervisor->local, world->id, rank->id, stream, (struct stream_read){0},
                         clock_now());
}

void supervisor_spawn_more(struct supervised_world *world)
{
    struct supervisor *supervisor = world->supervisor;
    uint32_t id = world->id;

    while (map_get(&supervisor->worlds, id) && world->next < world->count && world->spawning < MAX_SPAWNING) {
        struct supervised_rank *rank = &world->ranks[world->next++];
        struct failure *failure = rank->app->failure;

        if (failure)
            refuse(rank, failure);
        else if (world->refusal || world->cancelled)
            never_started(rank, world->refusal);
        else if (world->singleton)
            adopt_singleton(rank);
        else
            submit(rank);
    }
    report_early_deaths(supervisor, id);
}

void supervisor_cancel_world(void *ctx, uint32_t world_id)
{
    struct supervisor *supervisor = ctx;
    struct supervised_world *world = map_get(&supervisor->worlds, world_id);
    struct supervised_rank *rank;

    world->cancelled = true;
    LIST_FOREACH (rank, &supervisor->spawning, link)
        if (rank->world == world && !rank->reaped)
            spawner_cancel(&rank->spawn->spawn);
}

bool supervisor_claim_early_exit(struct supervisor *supervisor, pid_t pid, int status,
                                 const struct rusage *usage)
{
    struct supervised_rank *rank;

    LIST_FOREACH (rank, &supervisor->spawning, link)
        if (rank->spawn->spawn.pid == pid && !rank->reaped) {
            rank->pid = pid;
            supervisor_note_death(rank, status, usage);
            return true;
        }
    return false;
}
