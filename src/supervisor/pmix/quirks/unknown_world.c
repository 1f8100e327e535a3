/* Asked about a world that it does not know, libpmix 4.2 and 5.0 does not look for its job data. It also
 * takes the name for a world that is still to come, so that the next get waits for ever. The proxy holds such
 * a get until the head has described the world, or has said that there is none. */
#include "supervisor/pmix/proxy/inspect.h"
#include "supervisor/pmix/service_state.h"

struct held_get {
    uint32_t tag;
    struct buf body;
};

static void held_get_free(void *held)
{
    buf_clear(&((struct held_get *)held)->body);
    free(held);
}

static void described(struct call *call, const Reply *reply)
{
    const struct served_rank *rank = rank_find(server_service(), &call->caller);
    struct connection *conn = rank ? rank->conn : NULL;
    struct held_get *held = conn ? map_remove(&conn->quirks.held_gets, reply->id) : NULL;

    if (!held)
        return;
    if (reply->outcome != OUTCOME__OUTCOME_OK)
        proxy_refuse(conn, held->tag, to_pmix_status(reply->outcome));
    else
        inspect_get_again(conn, frame_of(held->tag, &held->body));
    held_get_free(held);
}

bool unknown_world_hold(struct connection *conn, const struct client_request *get)
{
    if (map_get_name(&conn->service->named, get->name) || strcmp(get->name, SERVER_NAME) == 0)
        return false;
    pmix_proc_t caller = to_pmix_proc(conn->world->spec->name, conn->rank);
    Request *request = wire_new(&request__descriptor);
    struct call *call = call_new(NULL, &caller, request, NULL);
    struct held_get *held = xcalloc(1, sizeof *held);

    request->what_case = REQUEST__WHAT_GET;
    request->get = wire_new(&get__descriptor);
    request->get->proc = proc_new(get->name, RANK_ALL);
    call->replied = described;
    call_request(conn->service, call);
    held->tag = get->frame.tag;
    buf_add(&held->body, get->frame.body, get->frame.size);
    map_put(&conn->quirks.held_gets, request->id, held);
    return true;
}

void unknown_world_clear(struct connection *conn)
{
    map_clear(&conn->quirks.held_gets, held_get_free);
}
