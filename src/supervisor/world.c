#include "supervisor/world.h"

#include <unistd.h>

#include "hook/crash_hook.h"
#include "lib/os/pipes.h"
#include "lib/os/program.h"
#include "lib/os/worker.h"
#include "lib/wire/layout.h"
#include "supervisor/cleared_env.h"
#include "supervisor/clearing_wrappers.h"
#include "supervisor/core/host_env.h"
#include "supervisor/exec.h"
#include "supervisor/hang_watch.h"
#include "supervisor/home.h"
#include "supervisor/job_dirs.h"
#include "supervisor/mpi_families.h"
#include "supervisor/pmi_sockets.h"
#include "supervisor/pmix/elf_deps.h"
#include "supervisor/profile.h"
#include "supervisor/state.h"
#include "supervisor/stdout.h"

enum {
    FILES_PER_RANK = 3,
    FILES_PER_READER = 2, /* of standard input */
    SPARE_FILES = 64,
};

static int compare_rank(const void *key, const void *element)
{
    uint32_t id = *(const uint32_t *)key, other = ((const struct supervised_rank *)element)->id;

    return (id > other) - (id < other);
}

struct supervised_rank *supervisor_find_rank(const struct supervisor *supervisor, uint32_t world_id,
                                             uint32_t rank)
{
    const struct supervised_world *world = map_get(&supervisor->worlds, world_id);

    return world ? bsearch(&rank, world->ranks, world->count, sizeof *world->ranks, compare_rank) : NULL;
}

/* Nobody looks for results among the copies, so ranks move there only if they must. */
static char *choose_directory(const JobSpec *spec, const App *app, const struct supervised_preload *preload)
{
    if (preload && !*app->wdir && supervisor_preload_is_needed(preload, spec->cwd))
        return xstrdup(preload->dir);
    return program_directory(spec->cwd, app->wdir);
}

static char *find_program(const JobSpec *spec, const App *app, const struct strv *env,
                          const struct supervised_preload *preload, const char *directory,
                          struct failure *failure)
{
    const char *name = *app->program ? app->program : app->argv[0];

    if (preload && spec->preload_binary) {
        char *copy = xasprintf("%s/%s", preload->dir, basename(name));

        if (access(copy, F_OK) == 0)
            return copy;
        free(copy); /* a spawned program need not be among those that were sent */
    }
    char *dirs = program_dirs(app->path, env_get(env->items, env->count, "PATH"));
    char *file = program_find(name, dirs, directory, failure);
    if (!file && failure->missing && *app->if_missing)
        error_hint(&failure->error, "%s", app->if_missing);
    free(dirs);
    if (file && !program_check_script(name, file, failure)) {
        free(file);
        return NULL;
    }
    return file;
}

void supervisor_locate_app(const struct env_host *host, const JobSpec *spec, const App *app,
                           const struct strv *env, const struct supervised_preload *preload,
                           struct supervised_app *found)
{
    struct failure failure;

    strv_extend(&found->env, env->items, env->count);
    host_env_for_app(host, spec, app, &found->env);
    found->directory = choose_directory(spec, app, preload);
    home_stand_in(spec, app, env, found);
    if (program_check_directory(found->directory, &failure))
        found->program = find_program(spec, app, &found->env, preload, found->directory, &failure);
    if (!found->program)
        found->failure = xmemdup(&failure, sizeof failure);
}

void supervisor_app_clear(struct supervised_app *app)
{
    strv_clear(&app->env);
    free(app->directory);
    free(app->program);
    free(app->failure);
    free(app->cleared);
}

static void refuse_world(struct supervised_world *world, int status, const struct error *err)
{
    if (!world->refusal)
        world->refusal = wire_copy(&(Refusal){WIRE(refusal), .status = status, .text = (char *)err->text,
                                              .hint = (char *)err->hint});
}

static void examine_program(const struct supervised_world *world, const App *app,
                            struct supervised_app *found)
{
    const JobSpec *spec = world->start->spec;
    const struct strv *env = &found->env;
    struct elf_deps elf_deps = elf_deps_find(found->program, env->items, env->count);
    struct script_command command = {found->program, app->argv, app->n_argv, found->directory, env};

    found->links_pmix = elf_deps.libpmix != NULL;
    found->fits_crash_hook = crash_hook_fits(found->program);
    found->wants_ompi_env = !spec->omit_ompi_env || elf_deps.open_mpi;
    found->links_mpi = elf_deps.mpi || elf_deps.open_mpi;
    found->buffering = buffering_choose(&command, found->links_mpi, spec->torch_env);
    if (!found->links_mpi && world->start->world->size > 1)
        found->cleared = clearing_wrappers_find(&command);
    elf_deps_clear(&elf_deps);
}

/* On the spawner's thread. */
static void locate_apps(void *arg)
{
    struct supervised_world *world = arg;
    const JobSpec *spec = world->start->spec;
    const struct env_host *host = &world->supervisor->identity;
    struct error err = {0};

    if (!mpi_families_check(host, spec, &world->env, world->job->preload, &err))
        refuse_world(world, STATUS_USAGE, &err);
    for (size_t i = 0; i < world->count && !world->singleton; i++) {
        uint32_t app = world->request.apps[i];
        struct supervised_app *found = &world->apps[app];

        if (found->directory)
            continue;
        supervisor_locate_app(host, spec, spec->apps[app], &world->env, world->job->preload, found);
        if (found->program)
            examine_program(world, spec->apps[app], found);
    }
}

static void on_ready(void *ctx, uint32_t id, const Refusal *refusal)
{
    struct supervised_world *world = ctx;

    if (refusal && !world->refusal)
        world->refusal = wire_copy(refusal);
    event_active(world->start_event, EV_TIMEOUT, 0); /* the service may still be using what it was given */
}

static void on_start_event(evutil_socket_t fd, short what, void *world)
{
    supervisor_spawn_more(world);
}

static void on_located(void *arg)
{
    struct supervised_world *world = arg;
    size_t count = world->start->spec->n_apps;
    bool links_pmix = false;

    for (size_t i = 0; i < count; i++)
        links_pmix |= world->apps[i].links_pmix;
    for (size_t i = 0; i < count && links_pmix; i++) /* else the service has nothing to learn from them */
        world->programs[i] = world->apps[i].program;
    world->supervisor->uses_pmix |= links_pmix;
    cleared_env_watch(world);
    if (!world->supervisor->closing)
        pmix_service_add_world(world->supervisor->pmix, &world->pmix, on_ready, world);
}

static void take_allotment(struct supervised_world *world)
{
    const Start *start = world->start;
    const Allotment *allotment = start->allotment;
    uint32_t *apps = xcalloc(world->count, sizeof *apps), *slots = xcalloc(world->count, sizeof *slots);

    for (size_t i = 0; i < world->count; i++) {
        apps[i] = layout_app_of(start->world, world->here.ranks[i]);
        world->ranks[i].app = &world->apps[apps[i]];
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

static void check_descriptors(struct supervised_world *world)
{
    const JobSpec *spec = world->start->spec;
    size_t each = FILES_PER_RANK + spec->pmi_port + (spec->n_stdin_ranks ? FILES_PER_READER : 0);
    size_t needed = world->supervisor->rank_count * each + SPARE_FILES, limit = pipes_limit();
    struct error err;

    if (needed <= limit)
        return;
    error_set(&err, "too many open files: %zu ranks on one host need %zu, and the hard limit is %zu",
              world->supervisor->rank_count, needed, limit);
    error_hint(&err, "have the limit raised (ulimit -Hn), or run fewer ranks on each host");
    refuse_world(world, STATUS_TUTTI, &err);
}

void supervisor_launch_world(void *ctx, const struct local_launch *launch)
{
    struct supervisor *supervisor = ctx;
    struct supervised_world *world = xmalloc(sizeof *world);
    const Start *start = launch->start;
    struct supervised_job *job = supervisor_job_get(supervisor, start->world->job);

    *world = (struct supervised_world){
        .supervisor = supervisor,
        .job = job,
        .start = wire_copy(start),
        .id = start->world->id,
        .count = launch->count,
        .ranks = xcalloc(launch->count, sizeof(struct supervised_rank)),
        .bindings = xcalloc(launch->count, sizeof(struct binding)),
        .apps = xcalloc(start->spec->n_apps, sizeof(struct supervised_app)),
        .programs = xcalloc(start->spec->n_apps, sizeof(char *)),
        .start_event = event_new(supervisor->loop, -1, 0, on_start_event, world),
        .unstarted = launch->count,
        .unreported = launch->count,
        .singleton = start->spec->singleton_port && !start->world->parent,
    };
    for (size_t i = 0; i < world->count; i++)
        world->ranks[i] =
            (struct supervised_rank){.world = world, .id = launch->ranks[i], .exit = EXIT__INIT};
    map_put(&supervisor->worlds, world->id, world);
    supervisor->rank_count += world->count;

    world->here = (struct env_world){
        .start = world->start,
        .count = world->count,
        .ranks = xmemdup(launch->ranks, world->count * sizeof(uint32_t)),
        .dir = job->temp,
        .preloaded = job->preload ? supervisor_preload_open(job->preload) : NULL,
    };
    take_allotment(world);
    const char *home = env_get(supervisor->identity.own->items, supervisor->identity.own->count, "HOME");
    if (start->spec->login_directory && !supervisor->identity.forked && home)
        wire_set(&world->start->spec->cwd, home);
    struct env_host identity = supervisor->identity;
    identity.temp_dir = *start->allotment->temp_dir ? start->allotment->temp_dir : NULL;
    env_for_world(&identity, &world->here, &world->env);
    check_descriptors(world);
    struct error err;
    if (!hang_watch_add_world(supervisor->hang_watch, world, &err))
        refuse_world(world, STATUS_TUTTI, &err);
    profiler_add_world(world);
    pmi_server_add_world(supervisor->pmi, world->start);
    worker_run(supervisor->spawners[0], locate_apps, on_located, world);
}

void supervisor_release_world(void *ctx, uint32_t world_id)
{
    struct supervisor *supervisor = ctx;
    struct supervised_world *world = map_remove(&supervisor->worlds, world_id);

    if (world->speaks_pmi)
        supervisor_pmi_note_files(world);
    for (size_t i = 0; i < world->count; i++) {
        supervisor_close_streams(&world->ranks[i]);
        supervisor_close_event(&world->ranks[i].pmi);
        supervisor_close_event(&world->ranks[i].pmi_listener);
        buf_clear(&world->ranks[i].pmi_unsent);
        idset_clear(&world->ranks[i].members);
        idset_clear(&world->ranks[i].groups);
        filters_clear(&world->ranks[i].filters);
        map_clear(&world->ranks[i].workers, free);
        binding_clear(&world->bindings[i]);
    }
    for (size_t i = 0; i < world->start->spec->n_apps; i++)
        supervisor_app_clear(&world->apps[i]);
    supervisor->rank_count -= world->count;
    event_free(world->start_event);
    cleared_env_stop(world);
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
    supervisor_report_if_clean(supervisor);
}
