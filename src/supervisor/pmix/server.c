#include <stdio.h>
#include <unistd.h>

#include "supervisor/pmix/service_state.h"

/* Upcalls carry no context. */
static struct pmix_service *the_service;

struct loading {
    struct pmix_service *service;
    char *name, *library_path;
    struct error err;
    bool serving;
};

struct pmix_service *server_service(void)
{
    return the_service;
}

void server_post(task_fn *task, void *arg)
{
    inbox_post(the_service->inbox, task, arg);
}

void server_ignore(pmix_status_t status, void *arg)
{
}

static bool is_setting(const char *entry)
{
    return (starts_with(entry, "PMIX_MCA_") && !starts_with(entry, "PMIX_MCA_ptl")) ||
           starts_with(entry, "PMIX_INSTALL_PREFIX=") || starts_with(entry, "PMIX_PREFIX=");
}

/* A variable beats the parameter files. To allow all components, it excludes one that is never needed.
 * Clients drop PMIX_MCA_ptl from version 4 on, but still read the longer name. */
const char *const server_shared_settings[] = {"PMIX_MCA_psec=native", "PMIX_MCA_gds=hash",
                                              "PMIX_MCA_ptl=^usock",  "PMIX_MCA_pmix_ptl=^usock",
                                              "PMIX_MCA_bfrops=^v12", NULL};

void server_set_environment(void)
{
    struct strv inherited = {0}; /* from a launcher that started this one */

    for (char **entry = environ; *entry; entry++)
        if (starts_with(*entry, "PMIX_") && !is_setting(*entry))
            strv_take(&inherited, xstrndup(*entry, strcspn(*entry, "=")));
    for (size_t i = 0; i < inherited.count; i++)
        unsetenv(inherited.items[i]);
    strv_clear(&inherited);

    for (const char *const *setting = server_shared_settings; *setting; setting++)
        putenv((char *)*setting);
    /* A site's files could give it a fixed port, or keep it off the loopback interface. */
    setenv("PMIX_MCA_mca_base_param_files", "none", 1);
    setenv("PMIX_MCA_pmix_server_fence_localonly_opt", "0", 1);
    setenv("PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC", 1);
}

void server_prepare(struct pmix_service *service)
{
    const char *store = getenv("PMIX_MCA_gds");

    the_service = service;
    service->server.store_is_ours = !store || strcmp(store, "hash") != 0;
    server_set_environment();
}

static pmix_status_t initialize(struct loading *loading)
{
    const struct pmix_service_config *config = &loading->service->config;
    pmix_topology_t topology = {.source = "hwloc", .topology = config->topology};
    struct {
        pmix_server_module_t module;
        void *newer_upcalls[32]; /* newer libraries copy a longer struct */
    } padded = {0};
    struct infos settings = {0};

    collectives_serve(&padded.module);
    pubsub_serve(&padded.module);
    spawn_serve(&padded.module);
    queries_serve(&padded.module);
    control_serve(&padded.module);
    dmodex_serve(&padded.module);
    events_serve(&padded.module);

    infos_add(&settings, PMIX_SERVER_NSPACE, SERVER_NAME, PMIX_STRING);
    infos_add_rank(&settings, PMIX_SERVER_RANK, config->node);
    infos_add(&settings, PMIX_HOSTNAME, config->host, PMIX_STRING);
    infos_add(&settings, PMIX_HOSTNAME_KEEP_FQDN, &(bool){true}, PMIX_BOOL);
    infos_add_u32(&settings, PMIX_NODEID, config->node);
    infos_add(&settings, PMIX_SERVER_TMPDIR, config->dir, PMIX_STRING);
    infos_add(&settings, PMIX_SYSTEM_TMPDIR, config->dir, PMIX_STRING);
    infos_add(&settings, PMIX_TCP_DISABLE_IPV6, &(bool){true}, PMIX_BOOL);
    /* Borrowed, so it must not be cleared with the rest. Without it libpmix would spend 20 ms on its own. */
    VEC_PUSH(&settings,
             (pmix_info_t){.key = PMIX_TOPOLOGY2, .value = {.type = PMIX_TOPO, .data.topo = &topology}});

    pmix_status_t status = libpmix.server_init(&padded.module, settings.items, settings.count);
    settings.count--;
    infos_clear(&settings);
    return status;
}

/* libpmix tells its port only in the environment that it makes for a rank. */
in_port_t server_port(const char *name, uint32_t rank)
{
    pmix_proc_t self = to_pmix_proc(name, rank);
    struct strv env = server_fork_env(&self);
    const char *uri = env_get(env.items, env.count, "PMIX_SERVER_URI4");
    in_port_t port = uri && strrchr(uri, ':') ? strtoul(strrchr(uri, ':') + 1, NULL, 10) : 0;

    strv_clear(&env);
    return port;
}

struct strv server_fork_env(const pmix_proc_t *proc)
{
    struct strv env = {0};
    char **made = NULL;

    libpmix.server_setup_fork(proc, &made);
    for (size_t i = 0; made && made[i]; i++)
        strv_take(&env, made[i]);
    free(made);
    return env;
}

static void load(void *arg)
{
    struct loading *loading = arg;

    if (!libpmix_open(loading->name, loading->library_path, &loading->err))
        return;
    pmix_status_t status = initialize(loading);
    if (status != PMIX_SUCCESS) {
        error_set(&loading->err, "libpmix %s cannot start its server: %s",
                  libpmix_version_words(libpmix.version).text, libpmix.Error_string(status));
        error_hint(&loading->err, "check the PMIX_MCA_* variables, and that the loopback interface is up");
        return;
    }
    loading->service->server.port = server_port(SERVER_NAME, loading->service->config.node);
    loading->serving = true;
}

void server_fail(struct pmix_service *service, const struct error *err)
{
    if (!service->closing)
        service->config.broken(service->config.ctx, err);
}

static void loaded(void *arg)
{
    struct loading *loading = arg;
    struct pmix_service *service = loading->service;

    service->server.state = loading->serving ? SERVER_SERVING : SERVER_BROKEN;
    if (!loading->serving) {
        server_fail(service, &loading->err);
    } else if (!service->closing) {
        service->library.version = libpmix.version;
        if (!service->library.fixed)
            select_library_report(service);
        service_on_serving(service);
    }
    free(loading->name);
    free(loading->library_path);
    free(loading);
}

void server_load(struct pmix_service *service)
{
    struct error err = {0};

    if (service->server.state != SERVER_ABSENT)
        return;
    if (!service->config.make_dirs(service->config.ctx, 0, &err)) {
        service->server.state = SERVER_BROKEN;
        server_fail(service, &err);
        return;
    }
    service->server.shared_store &= service->server.store_is_ours;
    if (service->server.shared_store)
        unsetenv("PMIX_MCA_gds");
    service->server.state = SERVER_LOADING;
    select_library_decide(service);
}

/* The LD_LIBRARY_PATH of the ranks here, or NULL. The caller frees it. */
static char *library_path_of_ranks(const struct pmix_service *service)
{
    MAP_EACH (entry, &service->worlds) {
        const struct bind_request *ranks = ((const struct served_world *)entry->value)->here.ranks;
        const char *path = ranks ? env_get(ranks->env->items, ranks->env->count, "LD_LIBRARY_PATH") : NULL;

        if (path)
            return xstrdup(path);
    }
    return NULL;
}

void server_start(struct pmix_service *service)
{
    struct loading *loading = xcalloc(1, sizeof *loading);

    loading->service = service;
    loading->name = xstrdup(service->library.path);
    loading->library_path = library_path_of_ranks(service);
    worker_run(service->worker, load, loaded, loading);
}

void server_stop(struct pmix_service *service)
{
    if (service->server.state == SERVER_SERVING)
        libpmix.server_finalize();
}
