/* What the PMIx test programs share. */
#pragma once

#include <pmix.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define EXPECT(call, wanted) expect(call, wanted, #call, __LINE__)
#define OK(call) EXPECT(call, PMIX_SUCCESS)

static pmix_proc_t self, job;
static uint32_t job_size;

static inline void require(bool holds, const char *what, int line)
{
    if (!holds) {
        fprintf(stderr, "FAIL rank %u, line %d: %s\n", self.rank, line, what);
        exit(1);
    }
}

static inline void expect(pmix_status_t got, pmix_status_t wanted, const char *call, int line)
{
    if (got != wanted)
        fprintf(stderr, "got %s, wanted %s\n", PMIx_Error_string(got), PMIx_Error_string(wanted));
    require(got == wanted, call, line);
}

static inline pmix_info_t info_of(const char *key, const void *value, pmix_data_type_t type)
{
    pmix_info_t info = {0};

    PMIx_Info_load(&info, key, value, type);
    return info;
}

static inline pmix_info_t flag(const char *key)
{
    return info_of(key, &(bool){true}, PMIX_BOOL);
}

static inline pmix_proc_t member(pmix_proc_t world, pmix_rank_t rank)
{
    world.rank = rank;
    return world;
}

static inline pmix_value_t *get(pmix_proc_t proc, const char *key)
{
    pmix_value_t *value = NULL;

    expect(PMIx_Get(&proc, key, NULL, 0, &value), PMIX_SUCCESS, key, __LINE__);
    return value;
}

static inline void put(const char *key, uint32_t number)
{
    OK(PMIx_Put(PMIX_GLOBAL, key, &(pmix_value_t){.type = PMIX_UINT32, .data.uint32 = number}));
    OK(PMIx_Commit());
}

/* Waits up to 20 s for a counter that another thread raises. */
static inline bool reaches(const atomic_int *counter, int wanted)
{
    for (int ms = 0; ms < 20000 && *counter < wanted; ms++)
        usleep(1000);
    return *counter == wanted;
}

static inline const pmix_value_t *find(const pmix_info_t *info, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(info[i].key, key) == 0)
            return &info[i].value;
    return NULL;
}

static inline void begin(void)
{
    OK(PMIx_Init(&self, NULL, 0));
    job = member(self, PMIX_RANK_WILDCARD);
    job_size = get(job, PMIX_JOB_SIZE)->data.uint32;
}

static inline int end(bool speaks)
{
    OK(PMIx_Finalize(NULL, 0));
    if (speaks)
        puts("PASS");
    return 0;
}
