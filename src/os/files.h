/* Writing whole files. Each function sets errno when it returns false. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* Also waits for a descriptor that somebody else has made non-blocking. */
bool write_all(int fd, const void *data, size_t size);
/* `flags` are added to O_WRONLY. */
bool file_write(int dir, const char *path, int flags, const void *data, size_t size);
/* Readers see the old file or the new one, never a part. */
bool file_replace(int dir, const char *path, const void *data, size_t size);
/* Makes the folders that lead to `path`. */
bool file_make_parents(const char *path);
/* Tells a file's versions apart by size and time, on whichever host it is looked at. Never 0. */
uint64_t file_stamp(const struct stat *about);
/* 1 or 2 if `path` is the file that standard output or error leads to, else -1. Opening it anew would write
 * over what is there. */
int file_as_stream(const char *path);
