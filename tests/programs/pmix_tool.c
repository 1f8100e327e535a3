/* Connects to a launcher as a debugger does. Prints "world NAME" for each namespace, and then
 * "RANK HOST PID EXECUTABLE running|ended" for each of its processes, or only for those on HOST.
 * Usage: pmix_tool LAUNCHER_PID [HOST] */
#include <pmix_tool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(pmix_status_t status, const char *what)
{
    if (status == PMIX_SUCCESS)
        return;
    fprintf(stderr, "FAIL %s: %s\n", what, PMIx_Error_string(status));
    exit(1);
}

static pmix_status_t ask(char *key, const char *world, const char *host, const pmix_value_t **value)
{
    char *keys[] = {key, NULL};
    pmix_info_t qualifiers[2] = {0}, *results = NULL;
    pmix_query_t query = {.keys = keys, .qualifiers = world ? qualifiers : NULL};
    size_t count = 0;

    if (world)
        PMIx_Info_load(&qualifiers[query.nqual++], PMIX_NSPACE, world, PMIX_STRING);
    if (host)
        PMIx_Info_load(&qualifiers[query.nqual++], PMIX_HOSTNAME, host, PMIX_STRING);
    pmix_status_t status = PMIx_Query_info(&query, 1, &results, &count);
    if (status != PMIX_SUCCESS || !results)
        return status == PMIX_SUCCESS ? PMIX_ERR_NOT_FOUND : status;
    *value = &results[0].value;
    return PMIX_SUCCESS;
}

static void print_table(const char *world, const char *host)
{
    const pmix_value_t *table;

    check(ask(host ? PMIX_QUERY_LOCAL_PROC_TABLE : PMIX_QUERY_PROC_TABLE, world, host, &table), "table");
    const pmix_proc_info_t *rows = table->data.darray->array;
    printf("world %s\n", world);
    for (const pmix_proc_info_t *row = rows; row < rows + table->data.darray->size; row++)
        printf("%u %s %d %s %s\n", row->proc.rank, row->hostname, (int)row->pid, row->executable_name,
               row->state == PMIX_PROC_STATE_RUNNING ? "running" : "ended");
}

int main(int argc, char **argv)
{
    pid_t pid = argc > 1 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
    pmix_info_t server = {0};
    const pmix_value_t *value;
    pmix_proc_t self;

    PMIx_Info_load(&server, PMIX_SERVER_PIDINFO, &pid, PMIX_PID);
    check(PMIx_tool_init(&self, &server, 1), "connect");
    if (ask(PMIX_QUERY_PROC_TABLE, "no-such-world", NULL, &value) == PMIX_SUCCESS)
        check(PMIX_ERROR, "an unknown namespace has a table");
    check(ask(PMIX_QUERY_NAMESPACE_INFO, NULL, NULL, &value), "namespace info");
    check(ask(PMIX_QUERY_NAMESPACES, NULL, NULL, &value), "namespaces");
    char *names = value->data.string;
    for (const char *name; (name = strsep(&names, ","));)
        print_table(name, argv[2]);
    check(PMIx_tool_finalize(), "finalize");
    return 0;
}
