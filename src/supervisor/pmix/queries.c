/* PMIx_Query_info(), and from libpmix 5.0.7 on PMIx_Resolve_peers() and PMIx_Resolve_nodes(). */
#include "supervisor/pmix/service_state.h"

enum form {
    FORM_PROCS,
    FORM_LIST, /* names between commas */
    FORM_COUNT,
    FORM_KEYS, /* the head has no part in it */
};

static const struct topic {
    const char *key;
    Question__Topic topic;
    enum form form;
    const char *name_key;
} topics[] = {
    {"pmix.qry.peers", QUESTION__TOPIC__PEERS, FORM_PROCS, ""},
    {"pmix.qry.node", QUESTION__TOPIC__NODES, FORM_LIST, ""},
    {PMIX_QUERY_NAMESPACES, QUESTION__TOPIC__WORLDS, FORM_LIST, ""},
    {PMIX_QUERY_NUM_PSETS, QUESTION__TOPIC__PSETS, FORM_COUNT, ""},
    {PMIX_QUERY_PSET_NAMES, QUESTION__TOPIC__PSETS, FORM_LIST, ""},
    {PMIX_QUERY_PSET_MEMBERSHIP, QUESTION__TOPIC__PSET_MEMBERS, FORM_PROCS, PMIX_PSET_NAME},
    {PMIX_QUERY_NUM_GROUPS, QUESTION__TOPIC__GROUPS, FORM_COUNT, ""},
    {PMIX_QUERY_GROUP_NAMES, QUESTION__TOPIC__GROUPS, FORM_LIST, ""},
    {PMIX_QUERY_GROUP_MEMBERSHIP, QUESTION__TOPIC__GROUP_MEMBERS, FORM_PROCS, PMIX_GROUP_ID},
    {PMIX_QUERY_SUPPORTED_KEYS, QUESTION__TOPIC__GROUPS, FORM_KEYS, ""},
};

static const struct topic *find_topic(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(topics); i++)
        if (strcmp(topics[i].key, key) == 0)
            return &topics[i];
    return NULL;
}

static void add_finding(struct infos *results, const struct topic *topic, const Finding *finding)
{
    struct buf list = {0};
    size_t count = finding->n_names;

    if (topic->form == FORM_PROCS) {
        pmix_proc_t *procs = to_pmix_procs(finding->procs, finding->n_procs, &count);

        infos_add_array(results, topic->key, PMIX_PROC, procs, count);
    } else if (topic->form == FORM_COUNT) {
        infos_add(results, topic->key, &count, PMIX_SIZE);
    } else {
        for (size_t i = 0; i < (topic->form == FORM_KEYS ? COUNT_OF(topics) : count); i++)
            buf_printf(&list, "%s%s", i ? "," : "",
                       topic->form == FORM_KEYS ? topics[i].key : finding->names[i]);
        infos_add(results, topic->key, buf_text(&list), PMIX_STRING);
        buf_clear(&list);
    }
}

/* `call->kept` has every key that was asked for. */
static void answered(struct call *call, const Reply *reply)
{
    struct infos results = {0};
    size_t next = 0;

    VEC_EACH (asked, &call->kept) {
        const struct topic *topic = find_topic(asked->key);
        const Finding *finding = topic && next < reply->n_findings ? reply->findings[next++] : NULL;

        if (finding && finding->found)
            add_finding(&results, topic, finding);
    }
    pmix_status_t status = results.count == call->kept.count ? PMIX_SUCCESS
                           : results.count                   ? PMIX_ERR_PARTIAL_SUCCESS
                           : next                            ? PMIX_ERR_NOT_FOUND
                                                             : PMIX_ERR_NOT_SUPPORTED;
    call_give_infos(call, status, &results);
}

static void set_qualifier(char **field, const pmix_query_t *query, const char *key)
{
    const char *text = info_text(info_find(query->qualifiers, query->nqual, key));

    if (text)
        wire_set(field, text);
}

static void add_question(Query *query, const struct topic *topic, const pmix_query_t *from)
{
    Question *question = wire_new(&question__descriptor);

    question->topic = topic->topic;
    set_qualifier(&question->world, from, PMIX_NSPACE);
    set_qualifier(&question->host, from, PMIX_HOSTNAME);
    set_qualifier(&question->name, from, topic->name_key);
    WIRE_APPEND(query, questions, question);
}

static pmix_status_t upcall_query(pmix_proc_t *caller, pmix_query_t *queries, size_t count,
                                  pmix_info_cbfunc_t done, void *arg)
{
    Request *request = wire_new(&request__descriptor);
    struct call *call = call_new(call_request, caller, request, arg);

    request->what_case = REQUEST__WHAT_QUERY;
    request->query = wire_new(&query__descriptor);
    for (const pmix_query_t *query = queries; query < queries + count; query++) {
        for (size_t i = 0; query->keys && query->keys[i]; i++) {
            const struct topic *topic = find_topic(query->keys[i]);

            infos_add_u32(&call->kept, query->keys[i], 0);
            if (topic)
                add_question(request->query, topic, query);
        }
    }
    call->replied = answered;
    call->done.info = done;
    return call_post(call);
}

void queries_serve(pmix_server_module_t *module)
{
    module->query = upcall_query;
}
