#include "supervisor/pmix/proxy/inspect.h"

#include "supervisor/pmix/outdated.h"
#include "supervisor/pmix/service_state.h"

static bool inspect_get(struct connection *conn, const struct client_request *get)
{
    struct served_world *world = map_get_name(&conn->service->named, get->name);

    if (!world)
        return false;
    if (get->rank == PMIX_RANK_UNDEF || get->rank == PMIX_RANK_WILDCARD)
        return resolve_peers_answer(conn, get, world);
    return lean_answer_get(conn, get, world) || outdated_get(conn, get, world) ||
           jobdata_leak_get(conn, get, world);
}

void inspect_get_again(struct connection *conn, struct proxy_frame frame)
{
    struct client_request get;

    if (!client_request_parse(frame, conn->version, &get) || !inspect_get(conn, &get))
        proxy_to_server(conn, frame);
    client_request_clear(&get);
}

static bool take_request(struct connection *conn, struct client_request *request)
{
    switch (request->command) {
    case COMMAND_JOB_DATA:
        conn->quirks.job_data.own_tag = request->frame.tag;
        return false;
    case COMMAND_COMMIT:
        conn->commit_tag = request->frame.tag;
        return false;
    case COMMAND_FINALIZE:
        conn->finalized = true;
        return false;
    case COMMAND_WATCH_EVENTS:
        default_handler_enlist(conn, request);
        event_filter_watch(conn, request);
        return false;
    case COMMAND_JOB_CONTROL:
        cleanup_paths_note(conn, request);
        return false;
    case COMMAND_GET:
        return unknown_world_hold(conn, request) || inspect_get(conn, request);
    case COMMAND_RESOLVE_PEERS:
    case COMMAND_RESOLVE_NODES:
        return lean_answer_resolve(conn, request);
    default:
        return local_collectives_request(conn, request);
    }
}

bool inspect_request(struct connection *conn, struct proxy_frame frame)
{
    struct client_request request;
    bool taken = client_request_parse(frame, conn->version, &request) && take_request(conn, &request);

    late_reply_keep_get(conn, &request);
    client_request_clear(&request);
    return taken;
}

bool inspect_reply(struct connection *conn, struct proxy_frame frame)
{
    if (frame.tag == TAG_EVENT)
        return !event_filter_admit(conn, frame);
    if (frame.tag < TAG_FIRST_REQUEST)
        return frame.tag == TAG_PROXY;
    if (frame.tag == conn->commit_tag) {
        conn->commit_tag = 0;
        world_rank(conn->world, conn->rank)->commits++;
        dmodex_review(conn->service);
    }
    if (late_reply_ask_again(conn, frame))
        return true;
    jobdata_leak_note_reply(conn, frame);
    return local_collectives_reply(conn, frame);
}
