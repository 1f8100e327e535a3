/* The server leaks a copy of a world's job data, with the host's topology in it, each time that it gives it
 * to a rank of another world: libpmix 4.2 and 5.0 in the reply to a connect, and 4.2 also in the reply to
 * every get. One MPI_Comm_spawn() costs about eight copies, so a job that spawns in a loop would grow by
 * gigabytes. The proxy answers connects itself, and keeps the data out of the replies to ranks that have it.
 */
#include "supervisor/pmix/service_state.h"

bool jobdata_leak_can_connect(const struct pmix_service *service, const Arrive *arrive)
{
    /* From version 6 on a connect carries values too. */
    if (arrive->kind != ARRIVE__KIND__CONNECT || libpmix.version >= LIBPMIX_VERSION(6, 0, 0))
        return false;
    for (size_t i = 0; i < arrive->n_members; i++) {
        const struct served_world *world = collective_world_at(service, arrive, i);

        if (world && world->rank_count && (world->passthrough || !world->job_data.size))
            return false;
    }
    return true;
}

void jobdata_leak_connect_reply(struct connection *conn, const Arrive *arrive, struct buf *body)
{
    write_client_values(conn->version, body, &(pmix_status_t){PMIX_SUCCESS}, 1, PMIX_STATUS);
    for (size_t i = 0; i < arrive->n_members; i++) {
        const struct served_world *world = collective_world_at(conn->service, arrive, i);

        if (world && world != conn->world && world->job_data.size &&
            packs_fixed_width(world->client_version) == packs_fixed_width(conn->version)) {
            write_bytes(conn->version, body, &world->job_data);
            idset_add(&conn->quirks.job_data.has, world->spec->id);
        }
    }
}

/* Adds PMIX_NODEID with the wrong type. The lookup of the job data then fails, and libpmix returns only the
 * rank's values, whose lookup ignores that qualifier. */
static void get_without_job_data(struct connection *conn, const struct client_request *get)
{
    struct buf body = {0};

    client_request_with_info(get, &(pmix_info_t){.key = PMIX_NODEID, .value.type = PMIX_BOOL}, &body);
    proxy_to_server(conn, frame_of(get->frame.tag, &body));
    buf_clear(&body);
}

bool jobdata_leak_get(struct connection *conn, const struct client_request *get,
                      const struct served_world *world)
{
    if (libpmix.version >= LIBPMIX_VERSION(5, 0, 0) || conn->service->server.shared_store ||
        world == conn->world || get->rank >= world->spec->size)
        return false;
    if (idset_has(&conn->quirks.job_data.has, world->spec->id)) {
        get_without_job_data(conn, get);
        return true;
    }
    /* The client needs one copy: in 4.2 it never asks the server for another rank's host. */
    conn->quirks.job_data.next_world = world->spec->id;
    conn->quirks.job_data.next_tag = get->frame.tag;
    return false;
}

void jobdata_leak_note_reply(struct connection *conn, struct proxy_frame frame)
{
    if (conn->service->server.shared_store)
        return;
    if (frame.tag == conn->quirks.job_data.own_tag && !conn->world->job_data.size)
        buf_add(&conn->world->job_data, frame.body, frame.size);
    /* The reply to a get that had to wait comes without it. */
    if (frame.tag == conn->quirks.job_data.next_tag && reply_has_job_data(frame, conn->version))
        idset_add(&conn->quirks.job_data.has, conn->quirks.job_data.next_world);
}
