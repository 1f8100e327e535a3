#include "hook/pmix_hook.h"
#include "lib/os/hook_library.h"
#include "lib/wire/layout.h"
#include "supervisor/pmix/jobdata.h"
#include "supervisor/pmix/service_state.h"

bool world_is_large(const struct pmix_service *service, const struct served_world *world)
{
    return world->spec->size > service->lean.max_copied;
}

/* A client looks for a rank's host only in the shared store, if there is one, and replies do not go there. */
bool world_is_lean(const struct pmix_service *service, const struct served_world *world)
{
    return world->spec->size > service->lean.max_full && !service->server.shared_store;
}

bool world_is_on_demand(const struct pmix_service *service, const struct served_world *world)
{
    return world_is_large(service, world) || world_is_lean(service, world);
}

static void read_limit(struct pmix_service *service, const JobSpec *spec, const char *variable,
                       uint32_t *ranks)
{
    const char *text = env_get(spec->env_set, spec->n_env_set, variable);
    struct error err = {0};

    if (!text && !(text = env_get(spec->env, spec->n_env, variable)))
        return;
    if (*text && !text[strspn(text, "0123456789")]) {
        unsigned long long limit = strtoull(text, NULL, 10);

        *ranks = limit < UINT32_MAX ? limit : UINT32_MAX;
    } else {
        error_set(&err, "%s must be a number of ranks, not '%s'", variable, text);
        server_fail(service, &err);
    }
}

static bool knows_lean_world(const struct pmix_service *service)
{
    MAP_EACH (entry, &service->worlds)
        if (world_is_lean(service, entry->value))
            return true;
    return false;
}

void lean_prepare(struct pmix_service *service, const struct served_world *world)
{
    struct lean *lean = &service->lean;

    if (service->server.state == SERVER_ABSENT) {
        read_limit(service, world->here.start->spec, "TUTTI_PMIX_COPY_RANKS", &lean->max_copied);
        read_limit(service, world->here.start->spec, "TUTTI_PMIX_FULL_RANKS", &lean->max_full);
    }
    if (lean->hook || !knows_lean_world(service))
        return;
    lean->hook = hook_library_find(PMIX_HOOK_NAME);
    if (!lean->hook && service->server.state == SERVER_ABSENT)
        lean->max_full = UINT32_MAX; /* costly, but right */
}

bool lean_answer_get(struct connection *conn, const struct client_request *get, struct served_world *world)
{
    if (!get->key || get->rank >= world->spec->size || packs_fixed_width(conn->version))
        return false;
    bool from_hook = strcmp(get->key, PMIX_HOOK_KEY) == 0;
    bool client_has_it = world == conn->world && world_rank(world, get->rank);
    struct infos data = {0};

    if (world_is_on_demand(conn->service, world) && !client_has_it &&
        (from_hook || starts_with(get->key, "pmix.")))
        jobdata_add_place(conn->service, world, get->rank, &data);
    if (from_hook)
        infos_add_u32(&data, PMIX_HOOK_KEY, 0);
    bool answers = info_find(data.items, data.count, get->key);

    if (answers)
        proxy_give_values(conn, get->frame.tag, to_pmix_proc(world->spec->name, get->rank), &data);
    infos_clear(&data);
    return answers;
}

static void write_peers(struct buf *body, const World *spec, const struct world_host *host)
{
    VEC(pmix_proc_t) peers = {0};
    struct idset ranks = {0};

    layout_ranks_on(spec, host->node, &ranks);
    IDSET_EACH (rank, &ranks)
        VEC_PUSH(&peers, to_pmix_proc(spec->name, rank));
    write_values(body, &peers.count, 1, PMIX_SIZE);
    write_values(body, peers.items, peers.count, PMIX_PROC);
    idset_clear(&ranks);
    VEC_CLEAR(&peers);
}

/* libpmix would ask the head, and every rank of MPICH resolves every host. */
bool lean_answer_resolve(struct connection *conn, const struct client_request *resolve)
{
    struct served_world *world = map_get_name(&conn->service->named, resolve->name);
    const struct world_host *host = NULL;
    struct buf body = {0};

    if (!world || !world_is_on_demand(conn->service, world) ||
        (resolve->host && !(host = world_find_host(world, resolve->host))))
        return false;
    write_values(&body, &(pmix_status_t){PMIX_SUCCESS}, 1, PMIX_STATUS);
    if (host)
        write_peers(&body, world->spec, host);
    else
        write_values(&body, &world->spec->hosts, 1, PMIX_STRING);
    proxy_to_client(conn, frame_of(resolve->frame.tag, &body));
    buf_clear(&body);
    return true;
}
