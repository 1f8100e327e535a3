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
/* Readers see the old file or the new one, never a part. The new one has the old one's permissions. */
bool file_replace(int dir, const char *path, const void *data, size_t size);
/* Makes the directories that lead to `path`. */
bool file_make_parents(const char *path);
/* Tells a file's versions apart by size and time, on whichever host it is looked at. Never 0. */
uint64_t file_stamp(const struct stat *about);
/* 1 or 2 if `path` is the file that standard output or error leads to, else -1. Opening it anew would write
 * over what is there. */
int file_as_stream(const char *path);

/* The rest is for paths that the user names, where a slip can name a program or its input. */

/* Tells by a file's first bytes whether it is of a certain kind. */
typedef bool file_kind_fn(const char *beginning);

/* Whether writing `path` anew would destroy something. Not so for pipes, terminals and our own streams. This
 * and file_is() set no errno. */
bool file_has_data(const char *path);
/* Whether `path` has data, of that kind. */
bool file_is(const char *path, file_kind_fn *kind);
/* Whether file_save() could write there. EEXIST means that the file has data of another kind. */
bool file_can_save(const char *path, file_kind_fn *kind);
/* Replaces a regular file at once, behind any links, if it is empty or of that kind. Writes into pipes,
 * terminals and our own streams. */
bool file_save(const char *path, file_kind_fn *kind, const char *text);
