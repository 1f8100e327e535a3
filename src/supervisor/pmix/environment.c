/* The variables that lead a rank to the service, and those that Open MPI needs from a launcher. */
#include <inttypes.h>
#include <pmix_version.h>

#include "lib/os/hook_library.h"
#include "supervisor/pmix/service_state.h"

/* Names the parameters that tutti has set and the user has not, so that a job which a rank starts or spawns
 * gets its own. Open MPI hands a spawned job only the variables that begin like this one. */
#define OUR_PARAMETERS "OMPI_MCA_tutti_defaults"

static void add_pmix(const struct pmix_service *service, const struct served_world *world, uint32_t rank,
                     struct strv *env)
{
    static const char *const generations[] = {"41", "4", "3", "21", "2"};
    uint32_t built_for = LIBPMIX_VERSION(PMIX_VERSION_MAJOR, PMIX_VERSION_MINOR, PMIX_VERSION_RELEASE);

    for (const char *const *setting = server_shared_settings; *setting; setting++)
        env_put(env, *setting);
    env_put(env, "PMIX_GDS_MODULE=hash");
    if (service->server.shared_store) {
        pmix_proc_t proc = to_pmix_proc(world->spec->name, rank);
        struct strv made = server_fork_env(&proc);

        env_put(env, "PMIX_MCA_gds=^none");
        for (size_t i = 0; i < made.count; i++)
            if (!starts_with(made.items[i], "PMIX_SERVER_URI")) /* it would lead past the proxy */
                env_put(env, made.items[i]);
        strv_clear(&made);
    }
    if (service->lean.hook)
        hook_library_preload(service->lean.hook, env);
    env_putf(env, "PMIX_NAMESPACE=%s", world->spec->name);
    env_putf(env, "PMIX_RANK=%u", rank);
    for (size_t i = 0; i < COUNT_OF(generations); i++)
        env_putf(env, "PMIX_SERVER_URI%s=" SERVER_NAME ".%u;tcp4://127.0.0.1:%u", generations[i],
                 service->config.node, service->proxy.port);
    /* A rank's script may choose another kind yet. Any will do, since the proxy replaces the credential. */
    env_put(env, "PMIX_SECURITY_MODE=native,munge,none");
    env_put(env, "PMIX_BFROP_BUFFER_TYPE=PMIX_BFROP_BUFFER_NON_DESC");
    env_putf(env, "PMIX_HOSTNAME=%s", service->config.host);
    env_putf(env, "PMIX_VERSION=%s",
             libpmix_version_words(service->library.version ? service->library.version : built_for).text);
    env_putf(env, "PMIX_SERVER_TMPDIR=%s", service->config.dir);
    env_putf(env, "PMIX_SYSTEM_TMPDIR=%s", service->config.dir);
}

static void drop_inherited_defaults(struct strv *env)
{
    const char *inherited = env_get(env->items, env->count, OUR_PARAMETERS);
    struct strv names = {0};

    strv_split(&names, inherited ? inherited : "", ",");
    for (size_t i = 0; i < names.count; i++)
        env_putf(env, "OMPI_MCA_%s", names.items[i]);
    strv_clear(&names);
}

static void add_default(struct strv *env, struct buf *ours, const char *name, const char *value)
{
    char *variable = xasprintf("OMPI_MCA_%s", name);

    if (!env_get(env->items, env->count, variable)) {
        strv_addf(env, "%s=%s", variable, value);
        buf_printf(ours, "%s%s", ours->size ? "," : "", name);
    }
    free(variable);
}

/* PSM2 and OFI interconnects join only processes with the same key, so it is one for the whole pool. */
static char *fabric_key(const char *world_name)
{
    size_t pool = strcspn(world_name, "@");

    return xasprintf("%016" PRIx64 "-%016" PRIx64, hash_bytes(world_name, pool),
                     hash_bytes(world_name + 1, pool ? pool - 1 : 0));
}

static void add_open_mpi(const struct served_world *world, struct strv *env)
{
    static const char *const shared_files[] = {"btl_vader_backing_directory", "btl_sm_backing_directory",
                                               "osc_sm_backing_directory", "osc_rdma_backing_directory"};
    char *key = fabric_key(world->spec->name);
    struct buf ours = {0};

    drop_inherited_defaults(env);
    env_put(env, "OMPI_MCA_schizo=ompi"); /* or Open MPI 4 would silently run as jobs of one rank */
    add_default(env, &ours, "orte_bound_at_launch", "1");
    add_default(env, &ours, "orte_precondition_transports", key);
    for (size_t i = 0; i < COUNT_OF(shared_files); i++)
        add_default(env, &ours, shared_files[i], world->here.shm_dir);
    if (world->here.oversubscribed)
        add_default(env, &ours, "mpi_oversubscribe", "1");
    if (world->here.start->spec->ulfm)
        add_default(env, &ours, "mpi_ft_enable", "1");
    env_putf(env, OUR_PARAMETERS "=%s", buf_text(&ours));
    buf_clear(&ours);
    free(key);
}

void pmix_service_rank_env(struct pmix_service *service, uint32_t id, uint32_t rank, struct strv *env)
{
    const struct served_world *world = map_get(&service->worlds, id);

    add_pmix(service, world, rank, env);
    add_open_mpi(world, env);
}
