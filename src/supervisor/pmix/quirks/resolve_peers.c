/* In a client before libpmix 5.0.7, PMIx_Resolve_peers() is a get of PMIX_LOCAL_PEERS for a host, whose name
 * must match exactly. The request comes to the server only if the client knows no such host, and no server
 * from 4.2 to 6.1 answers it well. So the proxy does: with the host, under the name that was asked for too.
 * Any other get about a host, by name or by number, is answered in the same way.
 */
#include "lib/placement/names.h"
#include "supervisor/pmix/jobdata.h"
#include "supervisor/pmix/service_state.h"

bool resolve_peers_answer(struct connection *conn, const struct client_request *get,
                          struct served_world *world)
{
    const struct infos *asked = &get->info;
    const char *name = info_text(info_find(asked->items, asked->count, PMIX_HOSTNAME));
    uint32_t node = info_number(info_find(asked->items, asked->count, PMIX_NODEID), ID_NONE);
    struct infos data = {0};

    if ((!name && node == ID_NONE) || packs_fixed_width(conn->version) ||
        !info_find(asked->items, asked->count, PMIX_NODE_INFO))
        return false;
    const struct world_host *host =
        name && !names_loopback(name)
            ? world_find_host(world, name)
            : world_host_of_node(served_hosts(world), name ? conn->service->config.node : node);
    if (!host) {
        proxy_refuse(conn, get->frame.tag, PMIX_ERR_NOT_FOUND);
        return true;
    }
    jobdata_add_host(conn->service, world, host, name, &data);
    proxy_give_values(conn, get->frame.tag, to_pmix_proc(world->spec->name, RANK_ALL), &data);
    infos_clear(&data);
    return true;
}
