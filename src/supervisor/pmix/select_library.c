#include "supervisor/pmix/service_state.h"

/* What the worker thread may touch. */
struct library_scan {
    struct pmix_service *service;
    uint32_t world;
    struct strv programs, library_paths; /* for each: LD_LIBRARY_PATH=... */
    char *library;                       /* the one that serves so far */
    uint32_t version;
    char *newest, *newest_user;
    uint32_t newest_version;
    size_t skip_io_topology, pmix_only; /* programs */
};

static void scan_run(void *arg)
{
    struct library_scan *scan = arg;

    if (*scan->library && !scan->version)
        scan->version = libpmix_version(scan->library);
    for (size_t i = 0; i < scan->programs.count; i++) {
        struct elf_deps elf_deps = elf_deps_find(scan->programs.items[i], &scan->library_paths.items[i], 1);

        if (elf_deps.libpmix &&
            libpmix_is_newer(elf_deps.libpmix, scan->newest ? scan->newest : scan->library)) {
            free(scan->newest);
            scan->newest = xstrdup(elf_deps.libpmix);
            scan->newest_user = scan->programs.items[i];
            scan->newest_version = libpmix_version(elf_deps.libpmix);
        }
        scan->skip_io_topology += elf_deps.skip_io_topology;
        scan->pmix_only += elf_deps.libpmix && !elf_deps.mpi && !elf_deps.open_mpi;
        elf_deps_clear(&elf_deps);
    }
}

static bool check_asked_for(const char *library, uint32_t version, struct error *err)
{
    if (!*library || version >= LIBPMIX_OLDEST)
        return true;
    if (version)
        error_set(err, "--libpmix %s: version %s is too old", library, libpmix_version_words(version).text);
    else
        error_set(err, "--libpmix %s: no such file, or not a libpmix", library);
    return error_hint(err, "give the path of a %s of version 4.2 or newer", LIBPMIX_SONAME);
}

static bool choose(struct pmix_service *service, const struct library_scan *scan, struct error *err)
{
    const PoolSpec *pool = service->config.pool;

    if (!service->library.version && strcmp(service->library.path, scan->library) == 0)
        service->library.version = scan->version;
    if (!check_asked_for(pool->libpmix, service->library.version, err))
        return false;
    if (scan->newest_version > service->library.version && !*pool->libpmix &&
        service->server.state == SERVER_ABSENT) {
        free(service->library.path);
        service->library.path = xstrdup(scan->newest);
        service->library.version = scan->newest_version;
    }
    return true;
}

/* A process can hold only one libpmix, and a spawned program may come after the choice. */
static void warn_if_outgrown(struct pmix_service *service, const struct served_world *world,
                             const struct library_scan *scan)
{
    struct buf message = {0};

    if (scan->newest_version <= service->library.version || *service->config.pool->libpmix ||
        service->library.warned)
        return;
    char *text =
        xasprintf("'%s' uses libpmix %s, but its host already serves with %s, which may answer it wrongly\n"
                  "start the job with --libpmix %s",
                  scan->newest_user, libpmix_version_words(scan->newest_version).text,
                  libpmix_version_words(service->library.version).text, scan->newest);
    words_message(&message, text);
    service->config.log(service->config.ctx, world->spec->id, world->here.ranks->ranks[0], 2,
                        buf_text(&message));
    service->library.warned = true;
    buf_clear(&message);
    free(text);
}

static void scan_done(void *arg)
{
    struct library_scan *scan = arg;
    struct pmix_service *service = scan->service;
    struct served_world *world = service->closing ? NULL : map_get(&service->worlds, scan->world);
    struct error err = {0};

    if (world && choose(service, scan, &err)) {
        warn_if_outgrown(service, world, scan);
        world->examined = true;
        world->skip_io_topology = scan->skip_io_topology && scan->skip_io_topology == scan->programs.count;
        world->pmix_only = scan->pmix_only && scan->pmix_only == scan->programs.count;
        service_check_ready(service, world);
    } else if (world) {
        world->ready(world->ready_ctx, scan->world,
                     &(Refusal){WIRE(refusal), .status = STATUS_TUTTI, .text = err.text, .hint = err.hint});
    }
    strv_clear(&scan->programs);
    strv_clear(&scan->library_paths);
    free(scan->library);
    free(scan->newest);
    free(scan);
}

void select_library(struct pmix_service *service, struct served_world *world)
{
    const JobSpec *spec = world->here.start->spec;
    const struct strv *env = world->here.ranks->env;
    struct library_scan *scan = xmalloc(sizeof *scan);

    *scan = (struct library_scan){.service = service,
                                  .world = world->spec->id,
                                  .library = xstrdup(service->library.path),
                                  .version = service->library.version};
    for (size_t i = 0; i < spec->n_apps; i++) {
        const char *path = env_get(spec->apps[i]->env, spec->apps[i]->n_env, "LD_LIBRARY_PATH");

        if (!world->here.programs[i])
            continue;
        if (!path)
            path = env_get(env->items, env->count, "LD_LIBRARY_PATH");
        strv_add(&scan->programs, world->here.programs[i]);
        strv_addf(&scan->library_paths, "LD_LIBRARY_PATH=%s", path ? path : "");
    }
    worker_run(service->worker, scan_run, scan_done, scan);
}

/* Takes `value`. */
static void add_fact(Examined *examined, const char *title, char *value)
{
    WIRE_APPEND(examined, facts, wire_copy(&(Pair){WIRE(pair), .key = (char *)title, .value = value}));
    free(value);
}

static char *describe_libpmix(const char *path)
{
    return xasprintf("%s (%s)", libpmix_version_words(libpmix_version(path)).text, path);
}

static void add_elf_deps(Examined *examined, const struct elf_deps *elf_deps)
{
    const char *family = elf_deps->open_mpi ? "Open MPI" : "MPICH family";

    add_fact(examined, "MPI",
             elf_deps->mpi ? xasprintf("%s (%s)", family, elf_deps->mpi) : xstrdup("none linked"));
    add_fact(examined, "PMIx",
             elf_deps->libpmix ? describe_libpmix(elf_deps->libpmix)
                               : xstrdup(elf_deps->open_mpi ? "loaded as a plugin" : "none linked"));
}

void pmix_service_examine(struct pmix_service *service, const char *program, const struct strv *env,
                          Examined *examined)
{
    const char *asked_for = service->config.pool->libpmix;
    struct elf_deps elf_deps =
        program ? elf_deps_find(program, env->items, env->count) : (struct elf_deps){0};
    char *usual = *asked_for ? xstrdup(asked_for) : libpmix_default();
    const char *serving = usual;
    struct error err = {0};

    if (program)
        add_elf_deps(examined, &elf_deps);
    if (elf_deps.libpmix && libpmix_is_newer(elf_deps.libpmix, asked_for)) {
        if (*asked_for)
            error_set(&err, "--libpmix is older than the program's own %s", elf_deps.libpmix);
        else
            serving = elf_deps.libpmix;
    }
    if (!serving)
        error_set(&err, "no %s was found, so Open MPI and PMIx programs cannot run", LIBPMIX_SONAME);
    bool usable = serving && check_asked_for(asked_for, libpmix_version(serving), &err);
    add_fact(examined, "served by", usable ? describe_libpmix(serving) : xstrdup("none"));
    if (*err.text)
        WIRE_APPEND(examined, problems, xstrdup(err.text));
    elf_deps_clear(&elf_deps);
    free(usual);
}
