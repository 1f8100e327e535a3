/* What the dynamic loader reads: a file's dependencies, and the system's cache of libraries. */
#pragma once

#include "lib/base/strv.h"

/* A whole file, mapped for reading. */
struct image {
    const char *data;
    size_t size;
};

bool image_open(struct image *image, const char *path);
/* Takes a zeroed one too. */
void image_close(struct image *image);

struct dynamic {
    struct strv needed;
    char *rpath, *runpath; /* NULL if absent */
};

/* False if it is no ELF file for this kind of processor. */
bool elf_read(const char *path, struct dynamic *dynamic);
void dynamic_clear(struct dynamic *dynamic);
/* Adds the paths that an ld.so.cache has for `soname`. */
void elf_cached_paths(const struct image *cache, const char *soname, struct strv *paths);
