/* Before libpmix 5.0.7, PMIx_Resolve_peers() is a get of PMIX_LOCAL_PEERS for a host, whose name must match
 * exactly. The request comes to the server only if the client has no such host, and would wait there for 2 s.
 */
#include "pmix/state.h"

/* False if the world has no rank on that host. */
static bool teach_name(struct pmix_service *service, struct world *world, const char *host)
{
    struct infos data = {0};
    size_t at = 0;

    while (at < world->spellings.count && strcmp(world->spellings.items[at], host) != 0)
        at++;
    if (at == world->spellings.count)
        strv_add(&world->spellings, host);
    if (!jobdata_spell_host(world, host, &data)) {
        strv_remove(&world->spellings, at);
        return false;
    }
    world_register(service, world);
    world_add_data(service, world, &data);
    return true;
}

bool resolve_request(struct link *link, struct frame *frame)
{
    char *name = NULL, *key = NULL;
    struct infos info = {0};
    bool refused = false;
    pmix_rank_t rank;

    if (!libpmix_leaves_resolving_to_clients() || link->service->shared_store)
        return false;
    if (read_value(&frame->body, &name, PMIX_STRING) && name &&
        read_value(&frame->body, &rank, PMIX_PROC_RANK) && rank == PMIX_RANK_UNDEF &&
        read_infos(&frame->body, &info) && read_value(&frame->body, &key, PMIX_STRING) && key &&
        strcmp(key, PMIX_LOCAL_PEERS) == 0) {
        const char *host = info_text(info_find(info.items, info.count, PMIX_HOSTNAME));
        struct world *world = map_get_name(&link->service->named, name);

        refused = world && host && !teach_name(link->service, world, host);
    }
    if (refused)
        link_refuse(link, frame->tag, PMIX_ERR_NOT_FOUND);
    infos_clear(&info);
    free(name);
    free(key);
    return refused;
}
