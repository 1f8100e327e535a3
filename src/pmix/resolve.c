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
    world_add_data(service, world, &data);
    return true;
}

/* The server describes hosts in a form that clients no longer read, until a rank of that world has connected
 * and told its version. So one connects, with a rank of its own. */
static void tell_version(struct pmix_service *service, struct world *world)
{
    if (world->versioned || world->greeting.size)
        return;
    world->versioned = true;
    world_register_client(world, world->spec->size);

    struct link *link = link_stand_in(service, world, world->spec->size);
    if (link) {
        link->awaited = true;
        service->learning++;
    }
}

static void prepare_answer(struct link *link, const struct frame *frame, struct world *world,
                           const char *host)
{
    world_register(link->service, world);
    if (!teach_name(link->service, world, host)) {
        link_refuse(link, frame->tag, PMIX_ERR_NOT_FOUND);
        return;
    }
    tell_version(link->service, world);
    buf_add(&link->deferred, frame->data, frame->size);
}

bool resolve_request(struct link *link, struct frame *frame)
{
    struct world *world = NULL;
    struct infos info = {0};
    const char *host = NULL;
    char *name = NULL;
    pmix_rank_t rank;

    if (!libpmix_leaves_resolving_to_clients())
        return false;
    if (read_value(&frame->body, &name, PMIX_STRING) && name &&
        read_value(&frame->body, &rank, PMIX_PROC_RANK) && rank == PMIX_RANK_UNDEF &&
        read_infos(&frame->body, &info) && info_find(info.items, info.count, PMIX_NODE_INFO)) {
        host = info_text(info_find(info.items, info.count, PMIX_HOSTNAME));
        world = host ? map_get_name(&link->service->named, name) : NULL;
    }
    if (world)
        prepare_answer(link, frame, world, host);
    infos_clear(&info);
    free(name);
    return world;
}
