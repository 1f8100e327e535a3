#include "supervisor/pmix/service_state.h"

struct call *call_new(void (*start)(struct pmix_service *, struct call *), const pmix_proc_t *caller,
                      void *message, void *done_arg)
{
    struct call *call = xmalloc(sizeof *call);

    *call = (struct call){.start = start, .message = message, .done_arg = done_arg};
    if (caller)
        call->caller = *caller;
    return call;
}

void call_free(void *arg)
{
    struct call *call = arg;

    wire_free(call->message);
    infos_clear(&call->kept);
    free(call->key);
    free(call);
}

static void start(void *arg)
{
    struct pmix_service *service = server_service();
    struct call *call = arg;

    if (service->closing)
        call_free(call);
    else
        call->start(service, call);
}

pmix_status_t call_post(struct call *call)
{
    server_post(start, call);
    return PMIX_SUCCESS;
}

void call_request(struct pmix_service *service, struct call *call)
{
    const struct served_world *world = map_get_name(&service->named, call->caller.nspace);
    Request *request = call->message;

    request->id = request_id_new(service->job, &service->calls.last_request);
    request->job = service->job;
    request->protocol = PROTOCOL__PROTOCOL_PMIX;
    request->world = world ? world->spec->id : 0;
    request->rank = call->caller.rank;
    map_put(&service->calls.requests, request->id, call);
    service_send(service, &request->base);
}

void calls_reply(struct pmix_service *service, const Reply *reply)
{
    struct call *call =
        reply->protocol == PROTOCOL__PROTOCOL_PMIX ? map_remove(&service->calls.requests, reply->id) : NULL;

    if (!call)
        return;
    if (call->replied)
        call->replied(call, reply);
    call_free(call);
}

void call_arrive(struct pmix_service *service, struct call *call)
{
    Arrive *arrive = call->message;

    arrive->job = service->job;
    call->key = collective_key(arrive->kind, arrive->group, arrive->members, arrive->n_members);
    if (arrive->data.len > COLLECTIVE_MAX_DATA) {
        arrive->failure = OUTCOME__OUTCOME_NO_ROOM;
        arrive->data.len = 0;
    }
    local_collectives_passed_on(service, call->key, arrive);
    VEC_PUSH(&service->calls.arrivals, call);
    service_send(service, &arrive->base);
}

void calls_release(struct pmix_service *service, const Release *release)
{
    char *key = collective_key(release->kind, release->group, release->members, release->n_members);

    for (size_t i = 0; i < service->calls.arrivals.count; i++) {
        struct call *call = service->calls.arrivals.items[i];

        if (strcmp(call->key, key) == 0) {
            VEC_REMOVE(&service->calls.arrivals, i);
            if (call->released)
                call->released(call, release);
            local_collectives_released(service, key, release);
            call_free(call);
            break;
        }
    }
    free(key);
}

void call_replied_op(struct call *call, const Reply *reply)
{
    call->done.op(to_pmix_status(reply->outcome), call->done_arg);
}

void call_give_data(struct call *call, Outcome outcome, ProtobufCBinaryData data)
{
    char *copy = data.len ? xmemdup(data.data, data.len) : NULL;

    call->done.data(to_pmix_status(outcome), copy, data.len, call->done_arg, free, copy);
}

static void upcall_infos_taken(void *list)
{
    infos_clear(list);
    free(list);
}

void call_give_infos(struct call *call, pmix_status_t status, struct infos *results)
{
    struct infos *kept = xmemdup(results, sizeof *results);

    call->done.info(status, kept->items, kept->count, call->done_arg, upcall_infos_taken, kept);
}

void calls_clear(struct pmix_service *service)
{
    map_clear(&service->calls.requests, call_free);
    VEC_EACH (call, &service->calls.arrivals)
        call_free(*call);
    VEC_CLEAR(&service->calls.arrivals);
}
