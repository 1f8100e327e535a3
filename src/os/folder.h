/* A node's private folders, and their removal however the node ends. */
#pragma once

#include <time.h>

#include "base/error.h"

/* It has a name from the start, so that the keeper knows it, and exists only once it is needed. While it
 * exists it is locked: one that is not locked has lost its owner. */
struct folder {
    char *path;
    int lock;             /* -1 until it is made */
    struct folder *index; /* if set, it is made too, and whoever removes that one removes this one */
};

/* Names a folder in `parent`, or in /tmp or /dev/shm if that is NULL or cannot be written. */
void folder_init(struct folder *folder, const char *parent);
/* Makes what is missing of `directory`, which is the folder's path or lies below it. */
bool folder_make(struct folder *folder, const char *directory, struct error *err);
/* Removes it, whoever has made it. */
void folder_clear(struct folder *folder);
/* Removes this user's folders that lie beside it and whose owners on this host have died. */
void folder_sweep(const struct folder *folder);

/* Has `path` removed along with `directory`, which is a folder or lies directly in one. */
void folder_remove_later(const char *directory, const char *path, bool recursive);
/* The same for this user's files that match the absolute glob `pattern`, are written from now on, and are by
 * then open in no process. */
void folder_remove_unused_later(const char *directory, const char *pattern);
/* Replaces all that was noted for `directory`: of the tree at `path`, only the copies go (os/copies.h). */
void folder_prune_later(const char *directory, const char *path, time_t copied);
/* Removes a directory that lies directly in a folder, with all that was noted for it. */
void folder_remove(const char *directory);
