/* In a client before libpmix 5.0.7, PMIx_Resolve_peers() is a get of PMIX_LOCAL_PEERS for a host, whose name
 * must match exactly. The request comes to the server only if the client knows no such host, and no server
 * from 4.2 to 6.1 answers it well. So the proxy does: with the host, under the name that was asked for too.
 */
#include "supervisor/pmix/jobdata.h"
#include "supervisor/pmix/proxy/proxy.h"

bool resolve_peers_answer(struct connection *conn, const struct client_request *get,
                          const struct served_world *world)
{
    const char *host = info_text(info_find(get->info.items, get->info.count, PMIX_HOSTNAME));
    pmix_proc_t all = to_pmix_proc(world->spec->name, RANK_ALL);
    struct buf values = {0}, body = {0};
    struct infos data = {0};

    if (!host || packs_fixed_width(conn->version) ||
        !info_find(get->info.items, get->info.count, PMIX_NODE_INFO))
        return false;
    if (!jobdata_add_host(conn->service, world, host, &data)) {
        proxy_refuse(conn, get->frame.tag, PMIX_ERR_NOT_FOUND);
        return true;
    }
    write_values(&values, &all, 1, PMIX_PROC);
    write_pairs(&values, &data);
    write_values(&body, &(pmix_status_t){PMIX_SUCCESS}, 1, PMIX_STATUS);
    write_bytes(conn->version, &body, &values);
    proxy_to_client(conn, frame_of(get->frame.tag, &body));
    buf_clear(&body);
    buf_clear(&values);
    infos_clear(&data);
    return true;
}
