/* Publish, lookup and unpublish. Text travels as text, so that PMI's clients can read it. */
#include "supervisor/pmix/service_state.h"

static Request *request_new(Request__WhatCase what, const pmix_info_t *info, size_t count)
{
    Request *request = wire_new(&request__descriptor);

    request->what_case = what;
    request->timeout_ms = info_timeout_ms(info, count);
    return request;
}

static pmix_status_t post_op(const pmix_proc_t *caller, Request *request, pmix_op_cbfunc_t done, void *arg)
{
    struct call *call = call_new(call_request, caller, request, arg);

    call->replied = call_replied_op;
    call->done.op = done;
    return call_post(call);
}

static Range range_of(const pmix_info_t *info, size_t count)
{
    return (Range)info_number(info_find(info, count, PMIX_RANGE), RANGE__RANGE_DEFAULT);
}

static Publish__Until until_of(const pmix_info_t *info, size_t count)
{
    switch (info_number(info_find(info, count, PMIX_PERSISTENCE), PMIX_PERSIST_APP)) {
    case PMIX_PERSIST_FIRST_READ:
        return PUBLISH__UNTIL__FIRST_READ;
    case PMIX_PERSIST_PROC:
        return PUBLISH__UNTIL__RANK_ENDS;
    case PMIX_PERSIST_INDEF:
    case PMIX_PERSIST_SESSION:
        return PUBLISH__UNTIL__POOL_ENDS;
    default:
        return PUBLISH__UNTIL__JOB_ENDS;
    }
}

static bool is_directive(const pmix_info_t *info)
{
    return info_is(info, PMIX_RANGE) || info_is(info, PMIX_PERSISTENCE) || info_is(info, PMIX_TIMEOUT) ||
           info_is(info, PMIX_USERID) || info_is(info, PMIX_GRPID) || info_is(info, PMIX_ACCESS_PERMISSIONS);
}

static pmix_status_t upcall_publish(const pmix_proc_t *caller, const pmix_info_t info[], size_t count,
                                    pmix_op_cbfunc_t done, void *arg)
{
    if (range_of(info, count) == RANGE__RANGE_CUSTOM)
        return PMIX_ERR_NOT_SUPPORTED;
    Request *request = request_new(REQUEST__WHAT_PUBLISH, info, count);
    Publish *publish = request->publish = wire_new(&publish__descriptor);

    publish->range = range_of(info, count);
    publish->until = until_of(info, count);
    for (size_t i = 0; i < count; i++) {
        const char *text = info_text(&info[i]);
        Pair name = {WIRE(pair), .key = (char *)info[i].key, .value = (char *)(text ? text : "")};

        if (is_directive(&info[i]))
            continue;
        WIRE_APPEND(publish, names, wire_copy(&name));
        WIRE_APPEND(publish, packed, text ? (ProtobufCBinaryData){0} : pack_infos(&info[i], 1));
    }
    return post_op(caller, request, done, arg);
}

static void looked_up(struct call *call, const Reply *reply)
{
    pmix_pdata_t *found = xcalloc(reply->n_names, sizeof *found);
    struct infos values = {0};
    size_t count = 0;

    for (size_t i = 0; i < reply->n_names && i < reply->n_packed && i < reply->n_publishers; i++) {
        struct reader packed = reader_of(reply->packed[i].data, reply->packed[i].len);

        if (reader_at_end(&packed))
            infos_add(&values, reply->names[i]->key, reply->names[i]->value, PMIX_STRING);
        else if (!read_infos(&packed, &values) || !values.count)
            continue;
        const pmix_info_t *value = &values.items[values.count - 1];
        found[count].proc = to_pmix_proc(reply->publishers[i]->world, reply->publishers[i]->rank);
        memcpy(found[count].key, value->key, sizeof value->key);
        found[count++].value = value->value;
    }
    call->done.lookup(to_pmix_status(reply->outcome), count ? found : NULL, count, call->done_arg);
    infos_clear(&values);
    free(found);
}

/* After a spawn, Open MPI waits ten minutes for the first child to publish a key that begins with a port. */
static void start_lookup(struct pmix_service *service, struct call *call)
{
    const struct served_rank *rank = rank_find(service, &call->caller);
    Lookup *lookup = ((Request *)call->message)->lookup;

    if (rank && rank->children && lookup->n_keys == 1 && starts_with(lookup->keys[0], rank->children_port))
        lookup->publisher = proc_new(rank->children, 0);
    call_request(service, call);
}

static pmix_status_t upcall_lookup(const pmix_proc_t *caller, char **keys, const pmix_info_t info[],
                                   size_t count, pmix_lookup_cbfunc_t done, void *arg)
{
    Request *request = request_new(REQUEST__WHAT_LOOKUP, info, count);
    Lookup *lookup = request->lookup = wire_new(&lookup__descriptor);
    const pmix_info_t *wait = info_find(info, count, PMIX_WAIT);
    struct call *call = call_new(start_lookup, caller, request, arg);

    for (size_t i = 0; keys && keys[i]; i++)
        WIRE_APPEND(lookup, keys, xstrdup(keys[i]));
    lookup->range = range_of(info, count);
    /* The standard has a number here, with 0 for all, and many programs a flag. */
    if (wait && (wait->value.type == PMIX_BOOL || wait->value.type == PMIX_UNDEF))
        lookup->wait_for = info_number(wait, 0) ? lookup->n_keys : 0;
    else if (wait)
        lookup->wait_for = info_number(wait, 0) ? info_number(wait, 0) : lookup->n_keys;
    call->replied = looked_up;
    call->done.lookup = done;
    return call_post(call);
}

static pmix_status_t upcall_unpublish(const pmix_proc_t *caller, char **keys, const pmix_info_t info[],
                                      size_t count, pmix_op_cbfunc_t done, void *arg)
{
    Request *request = request_new(REQUEST__WHAT_UNPUBLISH, info, count);
    Unpublish *unpublish = request->unpublish = wire_new(&unpublish__descriptor);

    for (size_t i = 0; keys && keys[i]; i++)
        WIRE_APPEND(unpublish, keys, xstrdup(keys[i]));
    unpublish->range = range_of(info, count);
    return post_op(caller, request, done, arg);
}

void pubsub_serve(pmix_server_module_t *module)
{
    module->publish = upcall_publish;
    module->lookup = upcall_lookup;
    module->unpublish = upcall_unpublish;
}
