/* Makes a world ready to start: its directories, programs, bindings and services. */
#include <unistd.h>

#include "lib/os/pipes.h"
#include "lib/wire/layout.h"
#include "supervisor/pmix/elf_deps.h"
#include "supervisor/state.h"

enum {
    FILES_PER_RANK = 3,
    SPARE_FILES = 64,
};

static int compare_rank(const void *key, const void *element)
{
    uint32_t id = *(const uint32_t *)key, other = ((const struct host_rank *)element)->id;

    return (id > other) - (id < other);
}

struct host_rank *host_find(const struct host *host, uint32_t world_id, uint32_t rank)
{
    const struct host_world *world = map_get(&host->worlds, world_id);

    return world ? bsearch(&rank, world->ranks, world->count, sizeof *world->ranks, compare_rank) : NULL;
}

/* Nobody looks for results among the copies, so ranks move there only if they must. */
static char *choose_directory(const JobSpec *spec, const App *app, const struct host_preload *preload)
{
    if (preload && !*app->wdir && host_preload_is_needed(preload, spec->cwd))
        return xstrdup(preload->folder);
    return program_directory(spec->cwd, app->wdir);
}

static char *find_program(const JobSpec *spec, const App *app, const struct strv *env,
                          const struct host_preload *preload, const char *directory, struct failure *failure)
{
    const char *name = *app->program ? app->program : app->argv[0];
    const char *path = env_get(app->env, app->n_env, "PATH");

    if (preload && spec->preload_binary) {
        char *copy = xasprintf("%s/%s", preload->folder, basename(name));

        if (access(copy, F_OK) == 0)
            return copy;
        free(copy); /* a spawned program need not be among those that were sent */
    }
    char *folders = program_folders(app->path, path ? path : env_get(env->items, env->count, "PATH"));
    char *file = program_find(name, folders, directory, failure);
    free(folders);
    return file;
}

void host_locate(const JobSpec *spec, const App *app, const struct strv *env,
                 const struct host_preload *preload, struct host_app *found)
{
    struct failure failure;

    found->directory = choose_directory(spec, app, preload);
    if (program_check_directory(found->directory, &failure))
        found->program = find_program(spec, app, env, preload, found->directory, &failure);
    if (!found->program)
        found->failure = xmemdup(&failure, sizeof failure);
}

void host_app_clear(struct host_app *app)
{
    free(app->directory);
    free(app->program);
    free(app->failure);
}

static void refuse_world(struct host_world *world, int status, const struct error *err)
{
    if (!world->refusal)
        world->refusal = wire_copy(&(Refusal){WIRE(refusal), .status = status, .text = (char *)err->text,
                                              .hint = (char *)err->hint});
}

static void examine_program(const struct host_world *world, const App *app, struct host_app *found)
{
    const JobSpec *spec = world->start->spec;
    struct strv env = {0};

    strv_extend(&env, world->env.items, world->env.count);
    for (size_t i = 0; i < app->n_env; i++)
        env_put(&env, app->env[i]);
    struct linkage linkage = linkage_find(found->program, env.items, env.count);
    struct script_command command = {found->program, app->argv, app->n_argv, found->directory, &env};

    found->wants_ompi_env = !spec->omit_ompi_env || linkage.open_mpi;
    found->buffering = buffering_choose(&command, linkage.mpi || linkage.open_mpi, spec->torch_env);
    linkage_clear(&linkage);
    strv_clear(&env);
}

/* On the spawner's thread. */
static void locate_apps(void *arg)
{
    struct host_world *world = arg;
    const JobSpec *spec = world->start->spec;

    for (size_t i = 0; i < world->count && !world->singleton; i++) {
        uint32_t app = world->request.apps[i];
        struct host_app *found = &world->apps[app];

        if (found->directory)
            continue;
        host_locate(spec, spec->apps[app], &world->env, world->job->preload, found);
        world->programs[app] = found->program;
        if (found->program)
            examine_program(world, spec->apps[app], found);
    }
}

static void on_ready(void *ctx, uint32_t id, const Refusal *refusal)
{
    struct host_world *world = ctx;

    if (refusal && !world->refusal)
        world->refusal = wire_copy(refusal);
    event_active(world->go, EV_TIMEOUT, 0); /* the service may still be using what it was given */
}

static void on_go(evutil_socket_t fd, short what, void *world)
{
    host_spawn_more(world);
}

static void on_located(void *arg)
{
    struct host_world *world = arg;

    if (!world->host->closing)
        pmix_service_add_world(world->host->pmix, &world->pmix, on_ready, world);
}

static void take_allotment(struct host_world *world)
{
    const Start *start = world->start;
    const Allotment *allotment = start->allotment;
    uint32_t *apps = xcalloc(world->count, sizeof *apps), *slots = xcalloc(world->count, sizeof *slots);

    for (size_t i = 0; i < world->count; i++) {
        apps[i] = layout_app_of(start->world, world->here.ranks[i]);
        slots[i] = allotment->ranks[i]->slot;
        binding_unpack(allotment->ranks[i], &world->bindings[i]);
    }
    world->here.slots = slots;
    world->request = (struct bind_request){.spec = start->spec,
                                           .count = world->count,
                                           .ranks = world->here.ranks,
                                           .apps = apps,
                                           .slots = slots,
                                           .env = &world->env};
    world->pmix =
        (struct pmix_world){start,           &world->request,  world->bindings, allotment->oversubscribed,
                            world->programs, world->job->temp, world->job->shm};
    if (allotment->refusal)
        world->refusal = wire_copy(allotment->refusal);
}

static void check_descriptors(struct host_world *world)
{
    size_t needed = world->host->rank_count * FILES_PER_RANK + SPARE_FILES, limit = pipes_limit();
    struct error err;

    if (needed <= limit)
        return;
    error_set(&err, "too many open files: %zu ranks on one host need %zu, and the hard limit is %zu",
              world->host->rank_count, needed, limit);
    error_hint(&err, "have the limit raised (ulimit -Hn), or run fewer ranks on each host");
    refuse_world(world, STATUS_TUTTI, &err);
}

void host_launch(void *ctx, const struct node_launch *launch)
{
    struct host *host = ctx;
    struct host_world *world = xmalloc(sizeof *world);
    const Start *start = launch->start;
    struct host_job *job = host_job_get(host, start->world->job);

    *world = (struct host_world){
        .host = host,
        .job = job,
        .start = wire_copy(start),
        .id = start->world->id,
        .count = launch->count,
        .ranks = xcalloc(launch->count, sizeof(struct host_rank)),
        .bindings = xcalloc(launch->count, sizeof(struct binding)),
        .apps = xcalloc(start->spec->n_apps, sizeof(struct host_app)),
        .programs = xcalloc(start->spec->n_apps, sizeof(char *)),
        .go = event_new(host->loop, -1, 0, on_go, world),
        .unanswered = launch->count,
        .unreported = launch->count,
        .singleton = start->spec->singleton_port && !start->world->parent,
    };
    for (size_t i = 0; i < world->count; i++)
        world->ranks[i] = (struct host_rank){.world = world, .id = launch->ranks[i], .exit = EXIT__INIT};
    map_put(&host->worlds, world->id, world);
    host->rank_count += world->count;

    world->here = (struct env_world){
        .start = world->start,
        .count = world->count,
        .ranks = xmemdup(launch->ranks, world->count * sizeof(uint32_t)),
        .folder = job->temp,
        .preloaded = job->preload ? host_preload_open(job->preload) : NULL,
    };
    take_allotment(world);
    struct env_host identity = host->identity;
    identity.temp_folder = *start->allotment->temp_dir ? start->allotment->temp_dir : NULL;
    env_for_world(&identity, &world->here, &world->env);
    check_descriptors(world);
    pmi_server_add_world(host->pmi, world->start);
    worker_run(host->spawners[0], locate_apps, on_located, world);
}

void host_release(void *ctx, uint32_t world_id)
{
    struct host *host = ctx;
    struct host_world *world = map_remove(&host->worlds, world_id);

    if (world->speaks_pmi)
        host_pmi_note_files(world);
    for (size_t i = 0; i < world->count; i++) {
        host_close_streams(&world->ranks[i]);
        host_close_event(&world->ranks[i].pmi);
        buf_clear(&world->ranks[i].pmi_unsent);
        idset_clear(&world->ranks[i].members);
        idset_clear(&world->ranks[i].groups);
        binding_clear(&world->bindings[i]);
    }
    for (size_t i = 0; i < world->start->spec->n_apps; i++)
        host_app_clear(&world->apps[i]);
    host->rank_count -= world->count;
    event_free(world->go);
    free((void *)world->here.ranks);
    free((void *)world->request.apps);
    free((void *)world->here.slots);
    free(world->bindings);
    free(world->apps);
    free(world->programs);
    free(world->ranks);
    strv_clear(&world->env);
    wire_free(world->refusal);
    wire_free(world->start);
    free(world);
}
