/* libpmix, opened at run time. The macros of its headers that expand to calls must not be used. */
#pragma once

#include <pmix.h>
#include <pmix_server.h>

#include "lib/base/error.h"
#include "supervisor/pmix/elf_deps.h"

#define LIBPMIX_OLDEST LIBPMIX_VERSION(4, 2, 0)

#define LIBPMIX_FUNCTIONS(F)           \
    F(Data_pack)                       \
    F(Data_unpack)                     \
    F(Get_version)                     \
    F(Error_string)                    \
    F(Info_load)                       \
    F(Notify_event)                    \
    F(Value_destruct)                  \
    F(Value_xfer)                      \
    F(generate_ppn)                    \
    F(generate_regex)                  \
    F(server_deregister_client)        \
    F(server_deregister_nspace)        \
    F(server_dmodex_request)           \
    F(server_finalize)                 \
    F(server_generate_cpuset_string)   \
    F(server_generate_locality_string) \
    F(server_init)                     \
    F(server_register_client)          \
    F(server_register_nspace)          \
    F(server_setup_fork)

struct libpmix {
#define LIBPMIX_POINTER(name) __typeof__(&PMIx_##name) name;
    LIBPMIX_FUNCTIONS(LIBPMIX_POINTER)
#undef LIBPMIX_POINTER
    uint32_t version;
};

/* A process can hold only one libpmix. */
extern struct libpmix libpmix;

/* `path` is "" for the default. `library_path` is the job's LD_LIBRARY_PATH, or NULL. It may block. */
bool libpmix_open(const char *path, const char *library_path, struct error *err);
