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
    bool is_large, lacks_library;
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
    if (scan->is_large && !*scan->library && scan->newest_version < LIBPMIX_OLDEST) {
        char *usual = libpmix_default();

        scan->lacks_library = !usual || libpmix_version(usual) < LIBPMIX_OLDEST;
        free(usual);
    }
}

bool select_library_check_option(const char *library, uint32_t version, struct error *err)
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
    if (!select_library_check_option(pool->libpmix, service->library.version, err))
        return false;
    if (scan->newest_version > service->library.version && !*pool->libpmix &&
        service->server.state == SERVER_ABSENT) {
        free(service->library.path);
        service->library.path = xstrdup(scan->newest);
        service->library.version = scan->newest_version;
    }
    return true;
}

/* Whether other hosts have a part of its job. The head waits to hear of the programs of such a world. */
static bool involves_other_hosts(const struct served_world *world)
{
    return world->spec->parent || world->rank_count < world->spec->size;
}

/* Without `replied`, the head does not answer. */
static void tell_head(struct pmix_service *service, const Libpmix *offer,
                      void (*replied)(struct call *, const Reply *))
{
    Request request = {WIRE(request), .job = service->job, .what_case = REQUEST__WHAT_LIBPMIX,
                       .libpmix = (Libpmix *)offer};

    if (!replied) {
        service_send(service, &request.base);
        return;
    }
    struct call *call = call_new(NULL, NULL, wire_copy(&request), NULL);
    call->replied = replied;
    call_request(service, call);
}

static void fail_for_lack_of(struct pmix_service *service, const Libpmix *chosen)
{
    struct error err;

    error_set(&err, "all hosts of the job must serve with libpmix %s, and this host cannot use %s",
              libpmix_version_words(chosen->version).text, chosen->path);
    error_hint(&err, "install it there, or name with --libpmix one that every host has");
    server_fail(service, &err);
}

static void on_confirmed(struct call *call, const Reply *reply)
{
    struct pmix_service *service = server_service();

    if (reply->libpmix && libpmix_series(reply->libpmix->version) != libpmix_series(service->library.version))
        fail_for_lack_of(service, reply->libpmix);
}

void select_library_report(struct pmix_service *service)
{
    struct selected_library *library = &service->library;

    library->fixed = true;
    tell_head(service,
              &(Libpmix){WIRE(libpmix), .path = library->path, .version = library->version, .fixed = true},
              on_confirmed);
}

static void report_scan(struct pmix_service *service, const struct served_world *world,
                        const struct library_scan *scan)
{
    Libpmix offer = {WIRE(libpmix), .scanned = true};

    /* After a restart the head has forgotten its choice, while this host may still have the library. */
    if (service->library.fixed && !world->spec->parent)
        select_library_report(service);
    if (!involves_other_hosts(world))
        return;
    char *program =
        scan->newest && !*service->config.pool->libpmix ? xasprintf("'%s'", scan->newest_user) : NULL;
    if (program) {
        offer.path = scan->newest;
        offer.version = scan->newest_version;
        offer.program = program;
    }
    tell_head(service, &offer, NULL);
    free(program);
}

static void scan_done(void *arg)
{
    struct library_scan *scan = arg;
    struct pmix_service *service = scan->service;
    struct served_world *world = service->closing ? NULL : map_get(&service->worlds, scan->world);
    struct error err = {0};

    if (world && choose(service, scan, &err)) {
        report_scan(service, world, scan);
        world->examined = true;
        world->wants_store = scan->is_large && !scan->lacks_library;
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

void select_library_scan(struct pmix_service *service, struct served_world *world)
{
    const JobSpec *spec = world->here.start->spec;
    const struct strv *env = world->here.ranks->env;
    struct library_scan *scan = xmalloc(sizeof *scan);

    *scan = (struct library_scan){.service = service,
                                  .world = world->spec->id,
                                  .library = xstrdup(service->library.path),
                                  .version = service->library.version,
                                  .is_large = world_is_large(service, world)};
    for (size_t i = 0; i < spec->n_apps; i++) {
        const char *path = env_get(spec->apps[i]->env, spec->apps[i]->n_env, "LD_LIBRARY_PATH");

        if (!world->here.programs[i])
            continue;
        if (!path)
            path = env_get(env->items, env->count, "LD_LIBRARY_PATH");
        strv_add(&scan->programs, world->here.programs[i]);
        strv_addf(&scan->library_paths, "LD_LIBRARY_PATH=%s", path ? path : "");
    }
    if (scan->programs.count || scan->is_large || (*scan->library && !scan->version))
        worker_run(service->worker, scan_run, scan_done, scan);
    else /* there is no file to read, so no thread is needed */
        scan_done(scan);
}

/* The steps from the first connection to loading. Those that read files run on the worker thread. */
struct library_search {
    struct pmix_service *service;
    char *path; /* "" for the default, while it has not been found */
    uint32_t version;
    bool from_ranks; /* a running rank has it loaded */
    bool must_ask;   /* the head, because the job has other hosts */
    Libpmix *chosen; /* by the head */
};

static void search_free(struct library_search *search)
{
    free(search->path);
    wire_free(search->chosen);
    free(search);
}

/* Takes `path`, which may be NULL. */
static void search_set(struct library_search *search, char *path)
{
    if (!path)
        return;
    free(search->path);
    search->path = path;
}

static void find_own(void *arg)
{
    struct library_search *search = arg;

    if (!*search->path) { /* a script or an interpreter shows its libpmix only once it runs */
        char *used = libpmix_in_use();

        search->from_ranks = used && libpmix_is_newer(used, "");
        search_set(search, search->from_ranks ? xstrdup(used) : libpmix_default());
        free(used);
    }
    if (search->must_ask)
        search->version = libpmix_version(search->path);
}

/* The chosen file may lie elsewhere on this host, so any of its release series will do. */
static void find_chosen(void *arg)
{
    struct library_search *search = arg;
    char *candidates[] = {xstrdup(search->chosen->path), xstrdup(search->path), libpmix_default()};

    search->version = 0;
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        uint32_t version = candidates[i] && !search->version ? libpmix_version(candidates[i]) : 0;

        if (libpmix_series(version) == libpmix_series(search->chosen->version)) {
            search_set(search, xstrdup(candidates[i]));
            search->version = version;
        }
        free(candidates[i]);
    }
}

static void finish_search(void *arg)
{
    struct library_search *search = arg;
    struct pmix_service *service = search->service;

    if (search->chosen && !search->version) {
        fail_for_lack_of(service, search->chosen);
    } else if (!service->closing) {
        free(service->library.path);
        service->library = (struct selected_library){
            .path = xstrdup(search->path), .version = search->version, .fixed = search->chosen != NULL};
        server_start(service);
    }
    search_free(search);
}

static void on_chosen(struct call *call, const Reply *reply)
{
    const Libpmix *own = ((const Request *)call->message)->libpmix;
    struct library_search *search = xmalloc(sizeof *search);

    *search = (struct library_search){.service = server_service(),
                                      .path = xstrdup(own->path),
                                      .version = own->version,
                                      .chosen = reply->libpmix ? wire_copy(reply->libpmix) : NULL};
    if (!search->chosen || search->chosen->version == own->version)
        finish_search(search);
    else
        worker_run(search->service->worker, find_chosen, finish_search, search);
}

static void on_own_found(void *arg)
{
    struct library_search *search = arg;

    if (!search->must_ask) {
        finish_search(search);
        return;
    }
    tell_head(search->service,
              &(Libpmix){WIRE(libpmix), .path = search->path, .version = search->version,
                         .program = search->from_ranks ? "a rank" : ""},
              on_chosen);
    search_free(search);
}

void select_library_decide(struct pmix_service *service)
{
    struct library_search *search = xmalloc(sizeof *search);

    *search = (struct library_search){.service = service, .path = xstrdup(service->library.path)};
    MAP_EACH (entry, &service->worlds)
        search->must_ask |= involves_other_hosts(entry->value);
    worker_run(service->worker, find_own, on_own_found, search);
}
