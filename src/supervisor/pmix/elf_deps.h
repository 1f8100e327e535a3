/* Which MPI and PMIx libraries a program loads, read from ELF files without running anything. */
#pragma once

#include "lib/base/words.h"

#define LIBPMIX_SONAME "libpmix.so.2"
#define LIBPMIX_VERSION(major, minor, release) ((uint32_t)((major) << 16 | (minor) << 8 | (release)))

/* A path is NULL if the program does not lead to such a library: a script, say, or a plugin. */
struct elf_deps {
    char *mpi, *libpmix;
    bool open_mpi;
    /* It links only libpmix and names no call that shows the topology, so the host's devices, which are slow
     * to find, can be left out. */
    bool skip_io_topology;
};

/* `program` is a path, and `env` the environment that it will run in. A program that needs only libc costs
 * one open(). */
struct elf_deps elf_deps_find(const char *program, char *const *env, size_t count);
void elf_deps_clear(struct elf_deps *elf_deps);

/* The file that serves when none is asked for, or NULL. The caller frees it. */
char *libpmix_default(void);
/* A libpmix that some descendant of this process has loaded, or NULL. The caller frees it. */
char *libpmix_in_use(void);
/* Reads "5.0.8" and the like, up to `end`. */
uint32_t libpmix_version_parse(const char *text, const char *end);
/* As LIBPMIX_VERSION() gives it, or 0 if the file is no libpmix. */
uint32_t libpmix_version(const char *path);
/* The same, from bytes that hold the text of PMIx_Get_version(). */
uint32_t libpmix_version_in(const char *data, size_t size);
/* Such as "5.0.8". */
struct words libpmix_version_words(uint32_t version);
/* Whether the libpmix at `path` is newer than the one at `than`, where "" means the default. */
bool libpmix_is_newer(const char *path, const char *than);
