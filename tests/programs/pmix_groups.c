/* Groups, their context ids, process sets, and the queries about them. The first half of the ranks must be in
 * the process set "left", the others in "right".  Usage: pmix_groups SIZE */
#include "pmix_probe.h"

static pmix_status_t ask(const char *key, const char *qualifier, const char *name,
                         const pmix_value_t **answer)
{
    pmix_info_t qualifiers[] = {flag(PMIX_QUERY_REFRESH_CACHE), info_of(qualifier, name, PMIX_STRING)};
    pmix_query_t query = {.keys = (char *[]){(char *)key, NULL}, .qualifiers = qualifiers, .nqual = 2};
    pmix_info_t *results = NULL;
    size_t count = 0;
    pmix_status_t status = PMIx_Query_info(&query, 1, &results, &count);

    *answer = find(results, count, key);
    return status;
}

static void require_members(const pmix_value_t *answer, uint32_t first, uint32_t count)
{
    REQUIRE(answer && answer->type == PMIX_DATA_ARRAY && answer->data.darray->size == count);
    for (uint32_t i = 0; i < count; i++) {
        const pmix_proc_t *proc = (pmix_proc_t *)answer->data.darray->array + i;

        REQUIRE(strcmp(proc->nspace, job.nspace) == 0 && proc->rank == first + i);
    }
}

static uint32_t construct(const char *name, uint32_t first, uint32_t count, bool with_id)
{
    pmix_info_t wish = flag(PMIX_GROUP_ASSIGN_CONTEXT_ID), *results = NULL;
    pmix_proc_t *members = calloc(count + 1, sizeof *members);
    size_t result_count = 0;

    for (uint32_t i = 0; i < count; i++)
        members[i] = member(job, first + i);
    OK(PMIx_Group_construct(name, members, count, &wish, with_id, &results, &result_count));
    free(members);

    const pmix_value_t *id = find(results, result_count, PMIX_GROUP_CONTEXT_ID);
    REQUIRE(id || !with_id);
    return with_id ? id->data.size : 0;
}

static void check_process_sets(uint32_t half)
{
    const pmix_value_t *answer;

    const pmix_data_array_t *own = get(self, PMIX_PSET_NAMES)->data.darray;

    REQUIRE(own->size == 1 && strcmp(*(char **)own->array, self.rank < half ? "left" : "right") == 0);
    OK(ask(PMIX_QUERY_NUM_PSETS, PMIX_NSPACE, job.nspace, &answer));
    REQUIRE(answer->data.size == 2);
    OK(ask(PMIX_QUERY_PSET_NAMES, PMIX_NSPACE, job.nspace, &answer));
    REQUIRE(strcmp(answer->data.string, "left,right") == 0);
    OK(ask(PMIX_QUERY_PSET_MEMBERSHIP, PMIX_PSET_NAME, "right", &answer));
    require_members(answer, half, half);
    EXPECT(ask(PMIX_QUERY_PSET_MEMBERSHIP, PMIX_PSET_NAME, "middle", &answer), PMIX_ERR_NOT_FOUND);
    OK(ask(PMIX_QUERY_NAMESPACES, "unused", "", &answer));
    REQUIRE(strcmp(answer->data.string, job.nspace) == 0);
    EXPECT(ask(PMIX_QUERY_QUEUE_LIST, "unused", "", &answer), PMIX_ERR_NOT_SUPPORTED);
}

static void meet_as(const pmix_proc_t *procs, size_t count)
{
    OK(PMIx_Fence(procs, count, NULL, 0));
    OK(PMIx_Connect(procs, count, NULL, 0));
    OK(PMIx_Disconnect(procs, count, NULL, 0));
}

/* The halves meet as groups, and then the first member of each. A list must include its caller. */
static void check_group_names(const char *own, bool leads)
{
    pmix_proc_t half = {.rank = PMIX_RANK_WILDCARD}, other = member(job, (self.rank + 1) % job_size);
    pmix_proc_t leaders[] = {{.nspace = "all", .rank = 0}, {.nspace = "all", .rank = job_size / 2}};

    snprintf(half.nspace, sizeof half.nspace, "%s", own);
    meet_as(&half, 1);
    if (leads)
        meet_as(leaders, 2);
    REQUIRE(PMIx_Fence(&other, 1, NULL, 0) != PMIX_SUCCESS);
    REQUIRE(PMIx_Connect(&other, 1, NULL, 0) != PMIX_SUCCESS);
}

int main(int argc, char **argv)
{
    const pmix_value_t *answer;

    begin();
    REQUIRE(argc == 2 && job_size == strtoul(argv[1], NULL, 10));
    uint32_t half = job_size / 2, first = self.rank < half ? 0 : half;
    const char *own = first ? "upper" : "lower";
    check_process_sets(half);

    put("all", construct("all", 0, job_size, true));
    put("half", construct(own, first, half, true));
    construct(first ? "plain upper" : "plain lower", first, half, false);
    OK(PMIx_Fence(NULL, 0, NULL, 0));
    for (uint32_t rank = 0; rank < job_size; rank++) {
        bool same_half = (rank < half) == (self.rank < half);

        REQUIRE(get(member(job, rank), "all")->data.uint32 == get(self, "all")->data.uint32);
        REQUIRE((get(member(job, rank), "half")->data.uint32 == get(self, "half")->data.uint32) == same_half);
    }
    OK(ask(PMIX_QUERY_NUM_GROUPS, "unused", "", &answer));
    REQUIRE(answer->data.size == 5);
    OK(ask(PMIX_QUERY_GROUP_MEMBERSHIP, PMIX_GROUP_ID, "plain upper", &answer));
    require_members(answer, half, half);

    check_group_names(own, self.rank == first);
    OK(PMIx_Fence(&(pmix_proc_t){.nspace = "all", .rank = PMIX_RANK_WILDCARD}, 1, NULL, 0));
    OK(PMIx_Group_destruct(own, NULL, 0));
    OK(PMIx_Group_destruct("all", NULL, 0));
    EXPECT(ask(PMIX_QUERY_GROUP_MEMBERSHIP, PMIX_GROUP_ID, "upper", &answer), PMIX_ERR_NOT_FOUND);
    return end(self.rank == 0);
}
