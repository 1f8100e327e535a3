#include <sys/stat.h>
#include <unistd.h>

#include "lib/os/private_dir.h"
#include "lib/placement/names.h"
#include "supervisor/pmix/events.h"
#include "supervisor/pmix/jobdata.h"
#include "supervisor/pmix/service_state.h"
#include "supervisor/pmix/session_dir.h"

struct served_world *world_add(struct pmix_service *service, const World *spec, const struct pmix_world *here)
{
    struct served_world *world = xcalloc(1, sizeof *world);

    world->spec = wire_copy(spec);
    if (here) {
        world->here = *here;
        world->rank_count = world->running = here->ranks->count;
        world->ranks = xcalloc(world->rank_count, sizeof *world->ranks);
        for (size_t i = 0; i < world->rank_count; i++)
            world->ranks[i].id = here->ranks->ranks[i];
    }
    map_put(&service->worlds, spec->id, world);
    map_put_name(&service->named, spec->name, world);
    return world;
}

static int compare_rank(const void *key, const void *item)
{
    uint32_t id = *(const uint32_t *)key, other = ((const struct served_rank *)item)->id;

    return (id > other) - (id < other);
}

struct served_rank *world_rank(const struct served_world *world, uint32_t rank)
{
    return world->ranks ? bsearch(&rank, world->ranks, world->rank_count, sizeof *world->ranks, compare_rank)
                        : NULL;
}

struct served_rank *rank_find(const struct pmix_service *service, const pmix_proc_t *proc)
{
    const struct served_world *world = map_get_name(&service->named, proc->nspace);

    return world ? world_rank(world, proc->rank) : NULL;
}

char *rank_dir(const struct served_world *world, uint32_t rank)
{
    return xasprintf("%s/%u", world->dir, rank);
}

const struct world_hosts *served_hosts(struct served_world *world)
{
    if (!world->hosts.count)
        world->hosts = world_hosts_of(world->spec);
    return &world->hosts;
}

struct strv world_host_names(const struct world_host *host)
{
    struct strv names = {0};

    strv_add(&names, host->name);
    strv_split(&names, host->aliases, ",");
    return names;
}

static void index_names(struct served_world *world)
{
    VEC_EACH (host, served_hosts(world)) {
        struct strv names = world_host_names(host);

        for (size_t i = 0; i < names.count; i++)
            map_put_name(&world->hosts_by_name, names.items[i], host);
        strv_clear(&names);
    }
}

const struct world_host *world_find_host(struct served_world *world, const char *name)
{
    if (!world->hosts_by_name.count)
        index_names(world);
    const struct world_host *exact = map_get_name(&world->hosts_by_name, name);

    if (exact)
        return exact;
    MAP_EACH (entry, &world->hosts_by_name)
        if (same_host_name(entry->name, name))
            return entry->value;
    return NULL;
}

struct registration {
    struct infos data;
    pmix_status_t status;
};

static void registered(void *arg)
{
    struct registration *registration = arg;
    struct error err;

    if (registration->status != PMIX_SUCCESS) {
        error_set(&err, "libpmix refuses the job's data: %s", libpmix.Error_string(registration->status));
        server_fail(server_service(), &err);
    }
    infos_clear(&registration->data);
    free(registration);
    service_registered(server_service());
}

static void upcall_registered(pmix_status_t status, void *arg)
{
    ((struct registration *)arg)->status = status;
    server_post(registered, arg);
}

static void register_client(const struct served_world *world, uint32_t rank)
{
    pmix_proc_t proc = to_pmix_proc(world->spec->name, rank);

    libpmix.server_register_client(&proc, geteuid(), getegid(), NULL, server_ignore, NULL);
}

static void make_dirs(struct pmix_service *service, struct served_world *world)
{
    struct error err = {0};

    if (!service->config.make_dirs(service->config.ctx, world->spec->id, &err)) {
        server_fail(service, &err);
        return;
    }
    world->dir = xasprintf("%s/pmix.%u", session_dir_base(service, &world->here), world->spec->id);
    mkdir(world->dir, 0700);
    for (size_t i = 0; i < world->rank_count; i++) {
        char *dir = rank_dir(world, world->ranks[i].id);

        mkdir(dir, 0700);
        free(dir);
    }
}

/* Takes what is in `data`. */
static void register_data(struct pmix_service *service, const struct served_world *world, struct infos *data)
{
    struct registration *registration = xmemdup(&(struct registration){.data = *data}, sizeof *registration);
    pmix_proc_t all = to_pmix_proc(world->spec->name, RANK_ALL);

    service->registering++;
    libpmix.server_register_nspace(all.nspace, (int)world->rank_count, data->items, data->count,
                                   upcall_registered, registration);
}

void world_register(struct pmix_service *service, struct served_world *world)
{
    struct infos data = {0};

    if (service->server.state != SERVER_SERVING)
        return;
    world->registered = true;
    if (world->running)
        make_dirs(service, world);
    jobdata_build(service, world, &data);
    register_data(service, world, &data);
    for (size_t i = 0; i < world->rank_count; i++)
        register_client(world, world->ranks[i].id);
    if (world->running)
        events_announce_psets(world->spec);
}

static void deregister(const struct served_world *world)
{
    pmix_proc_t proc = to_pmix_proc(world->spec->name, RANK_ALL);

    for (size_t i = 0; i < world->rank_count && !stale_socket_forbids_deregistering(); i++) {
        proc.rank = world->ranks[i].id;
        libpmix.server_deregister_client(&proc, server_ignore, NULL);
    }
    libpmix.server_deregister_nspace(proc.nspace, server_ignore, NULL);
}

void world_remove(struct pmix_service *service, struct served_world *world)
{
    map_remove(&service->worlds, world->spec->id);
    map_remove_name(&service->named, world->spec->name);
    proxy_close_world(service, world);
    local_collectives_review(service, world, NULL);
    if (world->registered)
        deregister(world);
    if (world->dir)
        private_dir_remove(world->dir);
    wire_free(world->spec);
    map_clear(&world->hosts_by_name, NULL);
    world_hosts_clear(&world->hosts);
    buf_clear(&world->handshake);
    buf_clear(&world->job_data);
    buf_clear(&world->layout);
    idset_clear(&world->cached);
    idset_clear(&world->outdated);
    free(world->dir);
    for (size_t i = 0; i < world->rank_count; i++) {
        map_clear(&world->ranks[i].missed, free);
        free(world->ranks[i].children);
        free(world->ranks[i].children_port);
    }
    free(world->ranks);
    free(world);
}
