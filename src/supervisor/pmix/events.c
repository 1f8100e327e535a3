#include "supervisor/pmix/events.h"
#include "supervisor/pmix/jobdata.h"
#include "supervisor/pmix/service_state.h"

static void start_event(struct pmix_service *service, struct call *call)
{
    ((Event *)call->message)->job = service->job;
    service_send(service, call->message);
    call_free(call);
}

static void set_targets(Event *event, const pmix_info_t *range)
{
    const pmix_value_t *value = &range->value;
    struct procs targets = {0};

    if (value->type == PMIX_PROC)
        targets = from_pmix_procs(value->data.proc, 1);
    else if (value->type == PMIX_DATA_ARRAY && value->data.darray && value->data.darray->type == PMIX_PROC)
        targets = from_pmix_procs(value->data.darray->array, value->data.darray->size);
    event->targets = targets.items;
    event->n_targets = targets.count;
}

static pmix_status_t upcall_notify(pmix_status_t code, const pmix_proc_t *source, pmix_data_range_t range,
                                   pmix_info_t info[], size_t count, pmix_op_cbfunc_t done, void *arg)
{
    const pmix_info_t *targets = info_find(info, count, PMIX_EVENT_CUSTOM_RANGE);

    if (strcmp(source->nspace, SERVER_NAME) == 0 || range == PMIX_RANGE_PROC_LOCAL || range == PMIX_RANGE_RM)
        return PMIX_OPERATION_SUCCEEDED;
    Event *event = wire_new(&event__descriptor);

    event->code = code;
    event->source = from_pmix_proc(source);
    event->range = (Range)range;
    event->info = pack_infos(info, count);
    if (targets)
        set_targets(event, targets);
    call_post(call_new(start_event, NULL, event, NULL));
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t upcall_watch(pmix_status_t *codes, size_t count, const pmix_info_t info[],
                                  size_t info_count, pmix_op_cbfunc_t done, void *arg)
{
    return PMIX_OPERATION_SUCCEEDED; /* every node in an event's range gets it unasked */
}

void events_serve(pmix_server_module_t *module)
{
    module->notify_event = upcall_notify;
    module->register_events = upcall_watch;
}

/* What libpmix borrows until it has delivered an event. */
struct event_in_delivery {
    pmix_proc_t source;
    struct infos info;
};

static void upcall_notified(pmix_status_t status, void *arg)
{
    infos_clear(&((struct event_in_delivery *)arg)->info);
    free(arg);
}

/* Takes `info`. */
static void notify(pmix_status_t code, const pmix_proc_t *source, pmix_data_range_t range, struct infos *info)
{
    struct event_in_delivery *event = xmemdup(&(struct event_in_delivery){*source, *info}, sizeof *event);
    pmix_status_t status =
        libpmix.Notify_event(code, &event->source, range, info->items, info->count, upcall_notified, event);

    if (status != PMIX_SUCCESS)
        upcall_notified(status, event);
}

void events_tell(pmix_status_t code, const pmix_proc_t *affected, struct infos *info,
                 const pmix_proc_t *audience, size_t count)
{
    pmix_proc_t *targets = xcalloc(count + 1, sizeof *targets);

    /* libpmix drops a cached event once it has sent it as often as it has targets, and counts replays too, so
     * late ranks would miss it. A target in a world that does not exist turns the counting off. */
    memcpy(targets, audience, count * sizeof *targets);
    targets[count] = to_pmix_proc(SERVER_NAME "-later", RANK_ALL);
    infos_add(info, PMIX_EVENT_AFFECTED_PROC, affected, PMIX_PROC);
    infos_add_array(info, PMIX_EVENT_CUSTOM_RANGE, PMIX_PROC, targets, count + 1);
    notify(code, affected, PMIX_RANGE_CUSTOM, info);
}

void events_announce_psets(const World *world)
{
    pmix_proc_t source = to_pmix_proc(world->name, world->size);

    for (size_t i = 0; i < world->n_psets; i++) {
        struct infos info = {0};
        size_t first = 0;

        while (strcmp(world->psets[first]->key, world->psets[i]->key) != 0)
            first++;
        if (first < i)
            continue;
        infos_add(&info, PMIX_EVENT_NON_DEFAULT, &(bool){true}, PMIX_BOOL);
        jobdata_add_pset(world, world->psets[i]->key, &info);
        notify(PMIX_PROCESS_SET_DEFINE, &source, PMIX_RANGE_NAMESPACE, &info);
    }
}

static void deliver_event(const Event *event)
{
    struct reader packed = reader_of(event->info.data, event->info.len);
    pmix_proc_t source = to_pmix_proc(event->source->world, event->source->rank);
    struct infos info = {0};

    if (read_infos(&packed, &info))
        notify(event->code, &source, event->range, &info);
    else
        infos_clear(&info);
}

static void deliver_loss(struct pmix_service *service, const Gone *gone)
{
    const struct served_world *world = map_get(&service->worlds, gone->world);
    VEC(pmix_proc_t) audience = {0};

    for (size_t i = 0; i < gone->n_audience; i++) {
        const struct served_world *listener = map_get_name(&service->named, gone->audience[i]);

        if (listener && listener->running)
            VEC_PUSH(&audience, to_pmix_proc(gone->audience[i], RANK_ALL));
    }
    for (size_t i = 0; audience.count && i < gone->n_ranks; i++) {
        pmix_proc_t lost = to_pmix_proc(world->spec->name, gone->ranks[i]);

        events_tell(PMIX_ERR_PROC_ABORTED_BY_SIG, &lost, &(struct infos){0}, audience.items, audience.count);
    }
    VEC_CLEAR(&audience);
}

/* A world is added only some time after its Start has come. */
static bool can_deliver(const struct pmix_service *service, const Msg *msg)
{
    return service->server.state == SERVER_SERVING &&
           (msg->body_case != MSG__BODY_GONE || map_get(&service->worlds, msg->gone->world));
}

void events_deliver(struct pmix_service *service, const Msg *msg)
{
    if (!can_deliver(service, msg)) {
        if (service->early_events.count == MAX_CACHED_EVENTS) {
            wire_free(service->early_events.items[0]);
            VEC_REMOVE(&service->early_events, 0);
        }
        VEC_PUSH(&service->early_events, wire_copy(msg));
    } else if (msg->body_case == MSG__BODY_GONE) {
        deliver_loss(service, msg->gone);
    } else if (msg->event->source) {
        deliver_event(msg->event);
    }
}

void events_deliver_early(struct pmix_service *service)
{
    for (size_t i = 0; i < service->early_events.count;) {
        Msg *msg = service->early_events.items[i];

        if (can_deliver(service, msg)) {
            VEC_REMOVE(&service->early_events, i);
            events_deliver(service, msg);
            wire_free(msg);
        } else {
            i++;
        }
    }
}
