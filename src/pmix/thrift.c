/* libpmix's server loses a whole copy of a world's job data each time that it gives it to a rank of another
 * world: in the answer to a connect and, before version 5, to every get. So the relay answers connects
 * itself, and keeps the data out of the answers for ranks that have it. */
#include "pmix/state.h"

static struct world *member_world(const struct pmix_service *service, const Arrive *arrive, size_t index)
{
    const char *name = arrive->members[index]->world;

    return index && strcmp(name, arrive->members[index - 1]->world) == 0
               ? NULL
               : map_get_name(&service->named, name);
}

bool thrift_can_connect(const struct pmix_service *service, const Arrive *arrive)
{
    /* From version 6 on a connect carries values too. */
    if (arrive->kind != ARRIVE__KIND__CONNECT || libpmix.version >= LIBPMIX_VERSION(6, 0, 0))
        return false;
    for (size_t i = 0; i < arrive->n_members; i++) {
        const struct world *world = member_world(service, arrive, i);

        if (world && world->rank_count && (world->opaque || !world->job_data.size))
            return false;
    }
    return true;
}

/* Of a large world the client gets only the name, so that resolving all worlds covers it. */
static void pack_layout(const struct pmix_service *service, struct world *world)
{
    struct infos data = {0};

    if (!world_is_large(world))
        jobdata_build_layout(service, world, &data);
    write_values(&world->layout, &world->spec->name, 1, PMIX_STRING);
    write_pairs(&world->layout, &data);
    infos_clear(&data);
}

/* libpmix would tell the client nothing of a world that has no rank here. */
static void introduce(struct link *link, struct world *world, struct buf *body)
{
    const struct buf *data = world->rank_count ? &world->job_data : &world->layout;

    if (!data->size)
        pack_layout(link->service, world);
    if (world->rank_count || !world_is_large(world))
        idset_add(&link->met, world->spec->id);
    write_values(body, &(pmix_byte_object_t){data->data, data->size}, 1, PMIX_BYTE_OBJECT);
}

void thrift_connected(struct link *link, uint32_t tag, const Arrive *arrive, const struct buf *reply)
{
    struct buf body = {0}, frame = {0};
    struct frame begun;

    if (frame_at(reply, 0, &begun))
        buf_add(&body, begun.body.base_ptr, begun.body.bytes_used);
    else
        write_values(&body, &(pmix_status_t){PMIX_SUCCESS}, 1, PMIX_STATUS);
    for (size_t i = 0; i < arrive->n_members; i++) {
        struct world *world = member_world(link->service, arrive, i);

        if (world && world != link->world && (!world->rank_count || (!reply->size && world->job_data.size)))
            introduce(link, world, &body);
    }
    frame_wrap(&frame, tag, &body);
    link_to_client(link, &frame);
    buf_clear(&frame);
}

/* libpmix answers without the job data if it cannot gather it, which a node id that is no number sees to.
 * The look-up of a rank's values ignores that qualifier. `body` is at the request's qualifiers. */
static bool get_without_job_data(struct link *link, uint32_t tag, pmix_data_buffer_t *body)
{
    const pmix_info_t spoiler = {.key = PMIX_NODEID, .value.type = PMIX_BOOL};
    size_t prefix = body->unpack_ptr - body->base_ptr;
    struct buf anew = {0}, frame = {0};
    struct infos info = {0};
    bool understood = read_infos(body, &info);

    if (understood) {
        VEC_PUSH(&info, spoiler);
        buf_add(&anew, body->base_ptr, prefix);
        write_values(&anew, &info.count, 1, PMIX_SIZE);
        write_values(&anew, info.items, info.count, PMIX_INFO);
        buf_add(&anew, body->unpack_ptr, body->pack_ptr - body->unpack_ptr);
        frame_wrap(&frame, tag, &anew);
        link_to_server(link, &frame);
    }
    infos_clear(&info);
    buf_clear(&frame);
    return understood;
}

bool thrift_get(struct link *link, const struct frame *frame, const struct world *world, uint32_t rank)
{
    pmix_data_buffer_t body = frame->body;

    if (libpmix.version >= LIBPMIX_VERSION(5, 0, 0) || link->service->shared_store || world == link->world ||
        rank >= world->spec->size)
        return false;
    if (idset_has(&link->met, world->spec->id))
        return get_without_job_data(link, frame->tag, &body);
    /* It must have one copy: a client of 4.2 never asks for another rank's host. */
    link->meeting = world->spec->id;
    link->meeting_tag = frame->tag;
    return false;
}

/* It comes before the values, except in the answer to a get that had to wait. */
static bool brings_job_data(pmix_data_buffer_t body)
{
    pmix_byte_object_t first = {0};
    pmix_status_t status;
    bool brings = read_value(&body, &status, PMIX_STATUS) && status == PMIX_SUCCESS &&
                  read_value(&body, &first, PMIX_BYTE_OBJECT) && !reader_at_end(&body);

    free(first.bytes);
    return brings;
}

void thrift_note_reply(struct link *link, const struct frame *frame)
{
    if (frame->tag < TAG_FIRST_REQUEST || link->service->shared_store)
        return;
    if (frame->tag == link->job_data_tag && !link->world->job_data.size)
        buf_add(&link->world->job_data, frame->body.base_ptr, frame->body.bytes_used);
    if (frame->tag == link->meeting_tag && brings_job_data(frame->body))
        idset_add(&link->met, link->meeting);
}
