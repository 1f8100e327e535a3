#include "lib/wire/layout.h"
#include "supervisor/pmix/outdated.h"
#include "supervisor/pmix/service_state.h"

/* Newer than the oldest headers. Such a group has members that its other members do not name. */
#define GROUP_BOOTSTRAP "pmix.grp.btstrp"

Arrive *arrive_new(Arrive__Kind kind, const char *group, struct procs members, const pmix_info_t *info,
                   size_t info_count)
{
    Arrive *arrive = wire_new(&arrive__descriptor);

    arrive->kind = kind;
    wire_set(&arrive->group, group ? group : "");
    arrive->members = members.items;
    arrive->n_members = members.count;
    arrive->timeout_ms = info_timeout_ms(info, info_count);
    return arrive;
}

static bool has_open_membership(const pmix_info_t *info, size_t count)
{
    return info_find(info, count, GROUP_BOOTSTRAP) || info_find(info, count, PMIX_GROUP_ADD_MEMBERS);
}

static bool spans_worlds(const Arrive *arrive)
{
    return arrive->n_members &&
           strcmp(arrive->members[0]->world, arrive->members[arrive->n_members - 1]->world) != 0;
}

bool collective_is_one_local_world(const struct pmix_service *service, const Arrive *arrive)
{
    const struct served_world *world = arrive->n_members ? collective_world_at(service, arrive, 0) : NULL;

    return world && !spans_worlds(arrive) && world->rank_count == world->spec->size;
}

struct served_world *collective_world_at(const struct pmix_service *service, const Arrive *arrive,
                                         size_t index)
{
    const char *name = arrive->members[index]->world;
    bool is_first = index == 0 || strcmp(name, arrive->members[index - 1]->world) != 0;

    return is_first ? map_get_name(&service->named, name) : NULL;
}

static bool is_too_large(const struct pmix_service *service, const Arrive *arrive)
{
    bool is_whole = arrive->n_members == 1 && arrive->members[0]->rank == RANK_ALL;
    const struct served_world *world = is_whole ? collective_world_at(service, arrive, 0) : NULL;

    return world && !arrive->unlimited &&
           layout_exceeds_fence_limit(world->spec, world->rank_count, arrive->data.len);
}

/* libpmix 4.2 and 5.0 file the values of a fence over several worlds under the wrong ranks, so they are
 * fetched on demand. Those of a world on one node need not travel. */
static void start_fence(struct pmix_service *service, struct call *call)
{
    Arrive *arrive = call->message;

    if (collective_is_one_local_world(service, arrive))
        arrive->data.len = 0;
    /* Ranks read the shared store without asking, so they would keep the values of an earlier fence. */
    arrive->unlimited = service->server.shared_store;
    arrive->withheld = arrive->data.len && (spans_worlds(arrive) || is_too_large(service, arrive));
    if (arrive->withheld)
        arrive->data.len = 0;
    call_arrive(service, call);
}

static void fence_released(struct call *call, const Release *release)
{
    const Arrive *arrive = call->message;
    bool succeeded = release->outcome == OUTCOME__OUTCOME_OK || release->outcome == OUTCOME__OUTCOME_PARTIAL;

    if (succeeded && (arrive->withheld || arrive->data.len))
        outdated_note_fence(server_service(), arrive, release->data.len > 0);
    call_give_data(call, release->outcome, release->data);
}

static pmix_status_t upcall_fence(const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                                  size_t info_count, char *data, size_t size, pmix_modex_cbfunc_t done,
                                  void *arg)
{
    Arrive *arrive = arrive_new(ARRIVE__KIND__FENCE, NULL, from_pmix_procs(procs, count), info, info_count);
    struct call *call = call_new(start_fence, NULL, arrive, arg);

    arrive->data = (ProtobufCBinaryData){size, (uint8_t *)data}; /* it is the host's to free */
    call->released = fence_released;
    call->done.data = done;
    return call_post(call);
}

static void connection_released(struct call *call, const Release *release)
{
    call->done.op(to_pmix_status(release->outcome), call->done_arg);
}

static pmix_status_t post_connection(Arrive *arrive, pmix_op_cbfunc_t done, void *arg)
{
    struct call *call = call_new(call_arrive, NULL, arrive, arg);

    call->released = connection_released;
    call->done.op = done;
    return call_post(call);
}

static pmix_status_t upcall_connect(const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                                    size_t info_count, pmix_op_cbfunc_t done, void *arg)
{
    return post_connection(
        arrive_new(ARRIVE__KIND__CONNECT, NULL, from_pmix_procs(procs, count), info, info_count), done, arg);
}

static pmix_status_t upcall_disconnect(const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                                       size_t info_count, pmix_op_cbfunc_t done, void *arg)
{
    return post_connection(
        arrive_new(ARRIVE__KIND__DISCONNECT, NULL, from_pmix_procs(procs, count), info, info_count), done,
        arg);
}

/* The endpoint data is one or two labelled parts: the members' values, then their PMIX_GROUP_INFO. Values are
 * mixed up between worlds as in a fence, so only the other part is kept. */
static void add_without_values(struct infos *shared, const pmix_byte_object_t *whole)
{
    struct reader reader = reader_of(whole->bytes, whole->size);
    pmix_byte_object_t part = {0}, rest = *whole;
    uint32_t label;

    if (read_value(&reader, &label, PMIX_UINT32) && read_value(&reader, &part, PMIX_BYTE_OBJECT) &&
        !reader_at_end(&reader))
        rest =
            (pmix_byte_object_t){whole->bytes + reader_offset(&reader), whole->size - reader_offset(&reader)};
    infos_add(shared, PMIX_GROUP_ENDPT_DATA, &rest, PMIX_BYTE_OBJECT);
    free(part.bytes);
}

/* What the other nodes need to construct the group. Up to version 5 it is all in the endpoint data. */
static ProtobufCBinaryData pack_shared(const Arrive *arrive, const pmix_info_t *info, size_t count)
{
    const pmix_info_t *endpoints = info_find(info, count, PMIX_GROUP_ENDPT_DATA);
    struct infos shared = {0};

    if (!endpoints || endpoints->value.type != PMIX_BYTE_OBJECT) {
        for (size_t i = 0; i < count && info_number(info_find(info, count, PMIX_GROUP_ASSIGN_CONTEXT_ID), 0);
             i++)
            if (info_is(&info[i], PMIX_GROUP_INFO))
                infos_add_copy(&shared, &info[i]);
    } else if (!spans_worlds(arrive)) {
        infos_add_copy(&shared, endpoints);
    } else if (info_find(info, count, PMIX_GROUP_INFO)) {
        add_without_values(&shared, &endpoints->value.data.bo);
    }
    ProtobufCBinaryData packed = pack_infos(shared.items, shared.count);
    infos_clear(&shared);
    return packed;
}

static void unpack_shared(ProtobufCBinaryData data, struct infos *results)
{
    struct reader reader = reader_of(data.data, data.len);
    struct infos shared = {0};
    struct buf endpoints = {0};

    while (read_infos(&reader, &shared))
        continue;
    VEC_EACH (info, &shared) {
        if (info_is(info, PMIX_GROUP_ENDPT_DATA))
            buf_add(&endpoints, info->value.data.bo.bytes, info->value.data.bo.size);
        else
            infos_add_copy(results, info);
    }
    if (endpoints.size)
        infos_add(results, PMIX_GROUP_ENDPT_DATA, &(pmix_byte_object_t){endpoints.data, endpoints.size},
                  PMIX_BYTE_OBJECT);
    buf_clear(&endpoints);
    infos_clear(&shared);
}

static void destruct_released(struct call *call, const Release *release)
{
    call_give_infos(call, to_pmix_status(release->outcome), &(struct infos){0});
}

static void construct_released(struct call *call, const Release *release)
{
    const struct infos *asked = &call->kept;
    struct infos results = {0};

    if (release->outcome == OUTCOME__OUTCOME_OK) {
        infos_add_copy(&results, info_find(asked->items, asked->count, PMIX_GROUP_MEMBERSHIP));
        if (info_find(asked->items, asked->count, PMIX_GROUP_ASSIGN_CONTEXT_ID))
            infos_add(&results, PMIX_GROUP_CONTEXT_ID, &(size_t){release->context_id}, PMIX_SIZE);
        unpack_shared(release->data, &results);
    }
    call_give_infos(call, to_pmix_status(release->outcome), &results);
}

static pmix_status_t upcall_group(pmix_group_operation_t operation, char group[], const pmix_proc_t procs[],
                                  size_t count, const pmix_info_t info[], size_t info_count,
                                  pmix_info_cbfunc_t done, void *arg)
{
    const pmix_info_t *wants_id = info_find(info, info_count, PMIX_GROUP_ASSIGN_CONTEXT_ID);
    Arrive__Kind kind = operation == PMIX_GROUP_CONSTRUCT ? ARRIVE__KIND__CONSTRUCT : ARRIVE__KIND__DESTRUCT;

    if (!count || has_open_membership(info, info_count) ||
        (operation != PMIX_GROUP_CONSTRUCT && operation != PMIX_GROUP_DESTRUCT)) {
        done(PMIX_ERR_NOT_SUPPORTED, NULL, 0, arg, NULL, NULL); /* returning it would answer one rank only */
        return PMIX_SUCCESS;
    }
    /* Version 5 would pass this on a second time, and then end it twice. local_collective.c tells the head.
     */
    if (kind == ARRIVE__KIND__DESTRUCT && info_find(info, info_count, PMIX_GROUP_LOCAL_ONLY))
        return PMIX_OPERATION_SUCCEEDED;
    Arrive *arrive = arrive_new(kind, group, from_pmix_procs(procs, count), info, info_count);
    struct call *call = call_new(call_arrive, NULL, arrive, arg);

    if (kind == ARRIVE__KIND__DESTRUCT) {
        call->released = destruct_released;
    } else {
        arrive->data = pack_shared(arrive, info, info_count);
        infos_add_array(&call->kept, PMIX_GROUP_MEMBERSHIP, PMIX_PROC, xmemdup(procs, count * sizeof *procs),
                        count);
        if (info_number(wants_id, 0))
            infos_add_copy(&call->kept, wants_id);
        call->released = construct_released;
    }
    call->done.info = done;
    return call_post(call);
}

void collectives_serve(pmix_server_module_t *module)
{
    module->fence_nb = upcall_fence;
    module->connect = upcall_connect;
    module->disconnect = upcall_disconnect;
    module->group = upcall_group;
}
