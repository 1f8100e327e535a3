/* Every rank publishes a value and reads everyone else's after a fence.  With "direct" the
 * fence collects nothing, so remote values are fetched on demand. With "other" the values differ from the
 * usual ones. With "large" each rank adds 4 KiB. Usage: pmix_fence [direct|other|large] */
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pmix_proc_t self;

static void check(pmix_status_t rc, const char *what)
{
    if (rc != PMIX_SUCCESS) {
        fprintf(stderr, "FAIL pmix_fence: rank %u: %s: %s\n", self.rank, what, PMIx_Error_string(rc));
        exit(1);
    }
}

static uint32_t get_u32(pmix_rank_t rank, const char *key)
{
    pmix_proc_t proc = self;
    pmix_value_t *value;

    proc.rank = rank;
    check(PMIx_Get(&proc, key, NULL, 0, &value), key);
    check(value->type == PMIX_UINT32 ? PMIX_SUCCESS : PMIX_ERR_TYPE_MISMATCH, key);
    uint32_t number = value->data.uint32;
    PMIX_VALUE_RELEASE(value);
    return number;
}

int main(int argc, char **argv)
{
    bool collect = !(argc > 1 && strcmp(argv[1], "direct") == 0);
    uint32_t base = argc > 1 && strcmp(argv[1], "other") == 0 ? 2000 : 1000;
    pmix_info_t info = {0};

    check(PMIx_Init(&self, NULL, 0), "init");
    uint32_t size = get_u32(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    pmix_value_t mine = {.type = PMIX_UINT32, .data.uint32 = base + self.rank};
    check(PMIx_Put(PMIX_GLOBAL, "probe.value", &mine), "put");
    if (argc > 1 && strcmp(argv[1], "large") == 0) {
        static char bytes[4096];
        pmix_value_t padding = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, sizeof bytes}};

        for (size_t i = 0; i < sizeof bytes; i++) /* libpmix compresses what it can */
            bytes[i] = (char)random();
        check(PMIx_Put(PMIX_GLOBAL, "probe.padding", &padding), "put");
    }
    check(PMIx_Commit(), "commit");
    PMIx_Info_load(&info, PMIX_COLLECT_DATA, &collect, PMIX_BOOL);
    check(PMIx_Fence(NULL, 0, &info, 1), "fence");

    for (pmix_rank_t rank = 0; rank < size; rank++)
        check(get_u32(rank, "probe.value") == base + rank ? PMIX_SUCCESS : PMIX_ERROR, "value");

    check(PMIx_Fence(NULL, 0, NULL, 0), "last fence");
    check(PMIx_Finalize(NULL, 0), "finalize");
    if (self.rank == 0)
        puts("PASS pmix_fence");
    return 0;
}
