/* A server of libpmix 5.0 does not speak of groups as a client of 4.2 does. It wants the members in a
 * destruct, which the client leaves out. And its reply to a construct begins with the number of members,
 * which the client takes for the context id. */
#include "supervisor/pmix/service_state.h"

bool group_v4_needs_translating(const struct connection *conn)
{
    return conn->version < LIBPMIX_VERSION(5, 0, 0) && libpmix.version >= LIBPMIX_VERSION(5, 0, 0);
}

void group_v4_construct_reply(size_t context_id, struct buf *body)
{
    write_values(body, &(pmix_status_t){PMIX_SUCCESS}, 1, PMIX_STATUS);
    write_values(body, &context_id, 1, PMIX_SIZE);
}

Arrive *group_v4_destruct(const struct connection *conn, const struct client_request *request,
                          struct buf *body)
{
    const Arrive *constructed = map_get_name(&conn->service->collectives.groups, request->name);

    if (!constructed)
        return NULL;
    Arrive *arrive = wire_copy(constructed);

    arrive->kind = ARRIVE__KIND__DESTRUCT;
    arrive->timeout_ms = info_timeout_ms(request->info.items, request->info.count);
    if (group_v4_needs_translating(conn))
        client_request_with_members(request, &(struct procs){arrive->members, arrive->n_members}, body);
    else
        buf_add(body, request->frame.body, request->frame.size);
    return arrive;
}
