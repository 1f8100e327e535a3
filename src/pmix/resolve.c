/* Before libpmix 5.0.7, PMIx_Resolve_peers() is a get of PMIX_LOCAL_PEERS for a host, whose name must match
 * exactly. The request comes to the server only if the client has no such host. No version of the server
 * answers it well, so the relay does: with the host, under the name that was asked for too. */
#include "pmix/state.h"

static void answer(struct link *link, uint32_t tag, const struct world *world, const char *host)
{
    pmix_proc_t all = to_pmix_proc(world->spec->name, RANK_ALL);
    struct buf values = {0}, body = {0}, frame = {0};
    struct infos data = {0};

    if (!jobdata_add_host(link->service, world, host, &data)) {
        link_refuse(link, tag, PMIX_ERR_NOT_FOUND);
        return;
    }
    write_values(&values, &all, 1, PMIX_PROC);
    write_pairs(&values, &data);
    write_values(&body, &(pmix_status_t){PMIX_SUCCESS}, 1, PMIX_STATUS);
    write_values(&body, &(pmix_byte_object_t){values.data, values.size}, 1, PMIX_BYTE_OBJECT);
    frame_wrap(&frame, tag, &body);
    link_to_client(link, &frame);
    buf_clear(&frame);
    buf_clear(&values);
    infos_clear(&data);
}

bool resolve_request(struct link *link, struct frame *frame, const struct world *world)
{
    struct infos info = {0};
    const char *host = read_infos(&frame->body, &info) && info_find(info.items, info.count, PMIX_NODE_INFO)
                           ? info_text(info_find(info.items, info.count, PMIX_HOSTNAME))
                           : NULL;
    bool names_host = host != NULL;

    if (names_host)
        answer(link, frame->tag, world, host);
    infos_clear(&info);
    return names_host;
}
