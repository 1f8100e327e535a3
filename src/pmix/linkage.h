/* Which MPI and PMIx libraries a program loads, read from ELF files without running anything. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LIBPMIX_VERSION(major, minor, release) ((uint32_t)((major) << 16 | (minor) << 8 | (release)))

/* A path is NULL if the program does not lead to such a library: a script, say, or a plugin. */
struct linkage {
    char *mpi, *libpmix;
    bool open_mpi;
};

/* `program` is a path, and `env` the environment that it will run in. A program that needs only libc costs
 * one open(). */
struct linkage linkage_find(const char *program, char *const *env, size_t count);
void linkage_clear(struct linkage *linkage);

/* The file that serves when none is asked for, or NULL. The caller frees it. */
char *libpmix_default(void);
/* As LIBPMIX_VERSION() gives it, or 0 if the file is no libpmix. */
uint32_t libpmix_version(const char *path);
/* Whether the libpmix at `path` is newer than the one at `than`, where "" means the default. */
bool libpmix_is_newer(const char *path, const char *than);
