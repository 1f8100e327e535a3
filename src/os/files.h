/* Writing whole files. Each function sets errno when it returns false. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Also waits for a descriptor that somebody else has made non-blocking. */
bool write_all(int fd, const void *data, size_t size);
/* `flags` are added to O_WRONLY. */
bool file_write(int dir, const char *path, int flags, const void *data, size_t size);
/* Readers see the old file or the new one, never a part. */
bool file_replace(int dir, const char *path, const void *data, size_t size);
/* Makes the folders that lead to `path`. */
bool file_make_parents(const char *path);
