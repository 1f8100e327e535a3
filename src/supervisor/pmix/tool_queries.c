#include "supervisor/pmix/tool_queries.h"

#include <limits.h>
#include <unistd.h>

#include "lib/base/words.h"
#include "lib/placement/names.h"

#define SUPPORTED_KEYS                                                            \
    PMIX_QUERY_NAMESPACES "," PMIX_QUERY_NAMESPACE_INFO "," PMIX_QUERY_PROC_TABLE \
                          "," PMIX_QUERY_LOCAL_PROC_TABLE "," PMIX_QUERY_SUPPORTED_KEYS

static const char *qualifier(const pmix_query_t *query, const char *key)
{
    return info_text(info_find(query->qualifiers, query->nqual, key));
}

static bool is_meant(const WorldTable *world, const pmix_query_t *query)
{
    const char *name = qualifier(query, PMIX_NSPACE);

    return !name || !*name || strcmp(name, world->name) == 0;
}

static void add_namespaces(const ProcessTable *table, struct infos *results)
{
    struct buf list = {0};

    for (size_t i = 0; i < table->n_worlds; i++)
        buf_printf(&list, "%s%s", i ? "," : "", table->worlds[i]->name);
    infos_add(results, PMIX_QUERY_NAMESPACES, buf_text(&list), PMIX_STRING);
    buf_clear(&list);
}

static pmix_status_t add_namespace_info(const pmix_query_t *query, const ProcessTable *table,
                                        struct infos *results)
{
    struct infos worlds = {0};

    for (size_t i = 0; i < table->n_worlds; i++) {
        const WorldTable *world = table->worlds[i];
        struct infos facts = {0};

        if (!is_meant(world, query))
            continue;
        infos_add(&facts, PMIX_NSPACE, world->name, PMIX_STRING);
        infos_add(&facts, PMIX_CMD_LINE, world->command, PMIX_STRING);
        infos_add_u32(&facts, PMIX_JOB_SIZE, world->n_processes);
        infos_nest(&worlds, PMIX_QUERY_NAMESPACE_INFO, &facts);
    }
    if (!worlds.count)
        return PMIX_ERR_NOT_FOUND;
    infos_nest(results, PMIX_QUERY_NAMESPACE_INFO, &worlds);
    return PMIX_SUCCESS;
}

static pmix_proc_state_t state_of(const Process *process)
{
    switch (process->state) {
    case RANK_STATUS__STATE__STARTING:
        return PMIX_PROC_STATE_LAUNCH_UNDERWAY;
    case RANK_STATUS__STATE__RUNNING:
        return PMIX_PROC_STATE_RUNNING;
    case RANK_STATUS__STATE__EXITED:
        return process->status ? PMIX_PROC_STATE_TERM_NON_ZERO : PMIX_PROC_STATE_TERMINATED;
    case RANK_STATUS__STATE__KILLED:
        return PMIX_PROC_STATE_ABORTED_BY_SIG;
    case RANK_STATUS__STATE__STOPPED:
        return PMIX_PROC_STATE_KILLED_BY_CMD;
    case RANK_STATUS__STATE__NOT_STARTED:
        return PMIX_PROC_STATE_FAILED_TO_START;
    default:
        return PMIX_PROC_STATE_COMM_FAILED;
    }
}

/* `host` is NULL for all. */
static pmix_status_t add_processes(const char *key, const pmix_query_t *query, const char *host,
                                   const ProcessTable *table, struct infos *results)
{
    VEC(pmix_proc_info_t) rows = {0};

    for (size_t i = 0; i < table->n_worlds; i++) {
        const WorldTable *world = table->worlds[i];

        for (size_t rank = 0; is_meant(world, query) && rank < world->n_processes; rank++) {
            const Process *process = world->processes[rank];

            if (!host || same_host_name(process->host, host))
                VEC_PUSH(&rows, (pmix_proc_info_t){.proc = to_pmix_proc(world->name, rank),
                                                   .hostname = xstrdup(process->host),
                                                   .executable_name = xstrdup(process->executable),
                                                   .pid = (pid_t)process->pid,
                                                   .exit_code = (int)process->status,
                                                   .state = state_of(process)});
        }
    }
    if (!rows.count)
        return PMIX_ERR_NOT_FOUND;
    infos_add_array(results, key, PMIX_PROC_INFO, rows.items, rows.count);
    return PMIX_SUCCESS;
}

static pmix_status_t answer_key(const char *key, const pmix_query_t *query, const ProcessTable *table,
                                struct infos *results)
{
    const char *host = qualifier(query, PMIX_HOSTNAME);
    char own_host[HOST_NAME_MAX + 1] = "";

    gethostname(own_host, sizeof own_host - 1);
    if (strcmp(key, PMIX_QUERY_PROC_TABLE) == 0)
        return add_processes(key, query, NULL, table, results);
    if (strcmp(key, PMIX_QUERY_LOCAL_PROC_TABLE) == 0)
        return add_processes(key, query, host ? host : own_host, table, results);
    if (strcmp(key, PMIX_QUERY_NAMESPACE_INFO) == 0)
        return add_namespace_info(query, table, results);
    if (strcmp(key, PMIX_QUERY_NAMESPACES) == 0)
        add_namespaces(table, results);
    else if (strcmp(key, PMIX_QUERY_SUPPORTED_KEYS) == 0)
        infos_add(results, key, SUPPORTED_KEYS, PMIX_STRING);
    else
        return PMIX_ERR_NOT_SUPPORTED;
    return PMIX_SUCCESS;
}

pmix_status_t tool_queries_answer(const pmix_query_t *queries, size_t count, const ProcessTable *table,
                                  struct infos *results)
{
    pmix_status_t failure = PMIX_SUCCESS;

    for (const pmix_query_t *query = queries; query < queries + count; query++) {
        for (size_t i = 0; query->keys && query->keys[i]; i++) {
            pmix_status_t status = answer_key(query->keys[i], query, table, results);

            failure = failure ? failure : status;
        }
    }
    return failure && results->count ? PMIX_ERR_PARTIAL_SUCCESS : failure;
}
