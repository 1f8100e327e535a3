/* A library for LD_PRELOAD in the ranks of a lean world (supervisor/pmix/lean.h).
 *
 * A client of libpmix 4.2 to 6.1 never asks its server which host a rank is on: it looks only in its own copy
 * of the job data. So PMIx_Get() is preceded here by a get that the client does pass on, and whose reply puts
 * the rank and its host into that copy. The client keeps the reply, so each rank is asked about once. */
#include "hook/pmix_hook.h"

#include <dlfcn.h>
#include <pmix.h>

/* Before glibc 2.34 these are in libdl, which a program without libpmix need not have. */
#pragma weak dladdr
#pragma weak dlclose
#pragma weak dlopen
#pragma weak dlsym

typedef __typeof__(PMIx_Get) get_fn;

/* The libpmix of a plugin or a Python module is not among the program's libraries, but among the caller's. */
static get_fn *real_get(const void *caller)
{
    get_fn *get = (get_fn *)dlsym(RTLD_NEXT, "PMIx_Get");
    Dl_info from;

    if (get)
        return get;
    void *library = dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD);
    if (!library && dladdr(caller, &from))
        library = dlopen(from.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (library) {
        get = (get_fn *)dlsym(library, "PMIx_Get");
        dlclose(library);
    }
    return get == PMIx_Get ? NULL : get;
}

/* Open MPI asks every peer's locality, and takes its absence to mean another host. */
static bool needs_place(const char *key)
{
    return key && strncmp(key, "pmix.", strlen("pmix.")) == 0 && strcmp(key, "pmix.loc") != 0 &&
           strcmp(key, PMIX_LOCALITY_STRING) != 0;
}

/* `key` has a number for its value, so that free() releases all of it. */
static void fetch(get_fn *get, const pmix_proc_t *proc, const char *key, const pmix_info_t *info,
                  size_t count)
{
    pmix_value_t *value = NULL;

    if (get(proc, key, info, count, &value) == PMIX_SUCCESS)
        free(value);
}

/* libpmix 4.2 asks its server about a host only if it is told PMIX_NODE_INFO. */
static void fetch_host(get_fn *get, pmix_proc_t proc, const pmix_info_t *host)
{
    pmix_info_t info[] = {{.key = PMIX_NODE_INFO, .value = {PMIX_BOOL, {.flag = true}}},
                          {.key = PMIX_IMMEDIATE, .value = {PMIX_BOOL, {.flag = true}}},
                          *host};

    proc.rank = PMIX_RANK_UNDEF;
    fetch(get, &proc, PMIX_LOCAL_SIZE, info, sizeof info / sizeof *info);
}

pmix_status_t PMIx_Get(const pmix_proc_t *proc, const char key[], const pmix_info_t info[], size_t count,
                       pmix_value_t **value)
{
    static const pmix_info_t at_once = {.key = PMIX_IMMEDIATE, .value = {PMIX_BOOL, {.flag = true}}};
    get_fn *get = real_get(__builtin_return_address(0));

    if (!get)
        return PMIX_ERR_INIT;
    if (needs_place(key)) {
        if (proc && proc->rank < PMIX_RANK_VALID)
            fetch(get, proc, PMIX_HOOK_KEY, &at_once, 1);
        for (size_t i = 0; info && i < count; i++)
            if (strcmp(info[i].key, PMIX_HOSTNAME) == 0 || strcmp(info[i].key, PMIX_NODEID) == 0)
                fetch_host(get, proc ? *proc : (pmix_proc_t){0}, &info[i]);
    }
    return get(proc, key, info, count, value);
}
