/* Events between nodes, notices of lost ranks, and the check that each reaches exactly its range, once. */
#include <limits.h>

#include "pmix/state.h"

/* As many as libpmix remembers for ranks that ask later. */
enum {
    MAX_REMEMBERED = 512
};

static void start_event(struct pmix_service *service, struct call *call)
{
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
struct notice {
    pmix_proc_t source;
    struct infos info;
};

static void upcall_notified(pmix_status_t status, void *arg)
{
    infos_clear(&((struct notice *)arg)->info);
    free(arg);
}

/* Takes `info`. */
static void notify(pmix_status_t code, const pmix_proc_t *source, pmix_data_range_t range, struct infos *info)
{
    struct notice *notice = xmemdup(&(struct notice){*source, *info}, sizeof *notice);
    pmix_status_t status =
        libpmix.Notify_event(code, &notice->source, range, info->items, info->count, upcall_notified, notice);

    if (status != PMIX_SUCCESS)
        upcall_notified(status, notice);
}

void events_tell(pmix_status_t code, const pmix_proc_t *affected, struct infos *info,
                 const pmix_proc_t *audience, size_t count)
{
    pmix_proc_t *targets = xcalloc(count + 1, sizeof *targets);

    /* libpmix counts repeats as deliveries, and would forget the event before late ranks have it. It does not
     * count if it knows no such world. */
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
    pmix_data_buffer_t packed = reader_of(event->info.data, event->info.len);
    pmix_proc_t source = to_pmix_proc(event->source->world, event->source->rank);
    struct infos info = {0};

    if (read_infos(&packed, &info))
        notify(event->code, &source, event->range, &info);
    else
        infos_clear(&info);
}

static void deliver_loss(struct pmix_service *service, const Gone *gone)
{
    const struct world *world = map_get(&service->worlds, gone->world);
    VEC(pmix_proc_t) audience = {0};

    for (size_t i = 0; i < gone->n_audience; i++) {
        const struct world *listener = map_get_name(&service->named, gone->audience[i]);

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
    return service->state == SERVER_SERVING &&
           (msg->body_case != MSG__BODY_GONE || map_get(&service->worlds, msg->gone->world));
}

void events_deliver(struct pmix_service *service, const Msg *msg)
{
    if (!can_deliver(service, msg)) {
        if (service->early_events.count == MAX_REMEMBERED) {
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

/* Equal events may really have been raised twice, so each that was told excuses one repeat. */
static bool is_news(struct link *link, uint64_t hash, pmix_status_t code, bool is_repeat)
{
    VEC_EACH (told, &link->told) {
        if (is_repeat && told->hash == hash && !told->repeated) {
            told->repeated = true;
            return false;
        }
    }
    if (link->told.count == MAX_REMEMBERED) {
        buf_clear(&link->told.items[0].held);
        VEC_REMOVE(&link->told, 0);
    }
    VEC_PUSH(&link->told, (struct told){.hash = hash, .code = code, .repeated = is_repeat});
    return true;
}

static bool is_watched(const struct link *link, pmix_status_t code, bool by_code_only)
{
    VEC_EACH (watched, &link->watched)
        if (*watched == code)
            return true;
    return link->watches_all && !by_code_only;
}

/* libpmix gives a new event to every rank that watches for its code, whatever its range, and one that it
 * remembers again whenever a rank connects or watches. Only a new one ends with the range. */
bool events_admit(struct link *link, struct frame *frame)
{
    pmix_data_buffer_t *body = &frame->body;
    struct infos info = {0};
    pmix_data_range_t range;
    pmix_status_t code;
    pmix_proc_t source;
    uint8_t command;

    bool understood = read_value(body, &command, PMIX_COMMAND) && read_value(body, &code, PMIX_STATUS) &&
                      read_value(body, &source, PMIX_PROC) && read_infos(body, &info);
    bool by_code_only = info_number(info_find(info.items, info.count, PMIX_EVENT_NON_DEFAULT), 0);
    infos_clear(&info);
    if (!understood)
        return true;
    uint64_t hash = hash_bytes(body->base_ptr, body->unpack_ptr - body->base_ptr);
    bool is_repeat = !read_value(body, &range, PMIX_DATA_RANGE);
    bool same_world = strcmp(source.nspace, link->world->spec->name) == 0;

    if (!is_repeat && range == PMIX_RANGE_NAMESPACE && !same_world)
        return false;
    if (!is_repeat && !link->world->raw && !is_watched(link, code, true)) /* see enlist_default() */
        return false;
    if (is_repeat && same_world && source.rank == link->rank) /* the client has told itself */
        return false;
    if (!is_news(link, hash, code, is_repeat))
        return false;
    if (!is_repeat || is_watched(link, code, by_code_only))
        return true;
    /* Without a handler the client would drop it or, in version 4, forget its source. */
    struct told *told = &link->told.items[link->told.count - 1];
    told->by_code_only = by_code_only;
    buf_add(&told->held, frame->data, frame->size);
    return false;
}

/* libpmix puts a handler without codes on a list that it never starts, and so gives it no new event. A watch
 * for the list's own code starts it. Only raw programs get those events: Open MPI 4's handler would abort. */
static void enlist_default(struct link *link)
{
    struct buf body = {0}, frame = {0};

    write_values(&body, &(uint8_t){COMMAND_WATCH_EVENTS}, 1, PMIX_COMMAND);
    write_values(&body, &(size_t){1}, 1, PMIX_SIZE);
    write_values(&body, &(pmix_status_t){INT_MIN}, 1, PMIX_STATUS);
    write_values(&body, &(size_t){0}, 1, PMIX_SIZE);
    frame_wrap(&frame, TAG_RELAY, &body);
    link_to_server(link, &frame);
    buf_clear(&frame);
}

void events_watch(struct link *link, pmix_data_buffer_t *request)
{
    size_t count;

    if (!read_count(request, &count))
        return;
    if (!count && !link->watches_all && link->world->raw)
        enlist_default(link);
    pmix_status_t *codes = xcalloc(count, sizeof *codes);
    link->watches_all |= !count || !read_values(request, codes, count, PMIX_STATUS);
    for (size_t i = 0; i < count; i++)
        if (!is_watched(link, codes[i], true))
            VEC_PUSH(&link->watched, codes[i]);
    free(codes);

    VEC_EACH (told, &link->told) {
        told->repeated = false;
        if (told->held.size && is_watched(link, told->code, told->by_code_only)) {
            link_to_client(link, &told->held);
            buf_clear(&told->held);
        }
    }
}

void events_clear_link(struct link *link)
{
    VEC_EACH (told, &link->told)
        buf_clear(&told->held);
    VEC_CLEAR(&link->told);
    VEC_CLEAR(&link->watched);
}
