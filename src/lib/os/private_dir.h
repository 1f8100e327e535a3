/* A node's private folders, and their removal however the node ends. */
#pragma once

#include <event2/event.h>

#include "lib/base/error.h"
#include "lib/base/map.h"

/* It has a name from the start, so that the keeper knows it, and exists only once it is needed. While it
 * exists it is locked: one that is not locked has lost its owner, and systemd-tmpfiles spares one that is.
 * Other cleaners do not, so the owner remembers what it has made and noted, and can put that back. */
struct folder {
    char *path;
    int lock;                /* -1 until it is made */
    struct folder *index;    /* if set, it is made too, and whoever removes that one removes this one */
    struct map directories;  /* path -> the struct buf of its notes, for those that should exist */
    struct dir_watch *watch; /* NULL outside folder_watch() */
};

/* Names a folder in `parent`, or in /tmp or /dev/shm if that is NULL or cannot be written. */
void folder_init(struct folder *folder, const char *parent);
/* Makes what is missing of `directory`, which is the folder's path or lies below it. */
bool folder_make(struct folder *folder, const char *directory, struct error *err);
/* Puts back the directories, locks and notes that a cleaner has removed, the index's too. If nothing is
 * missing, it costs a stat or two for each directory. */
void folder_restore(struct folder *folder);
/* Has that done whenever a cleaner strikes, until folder_unwatch(), which must come before `loop` is freed.
 * Call it before the folder and its index are made, and for one folder in a process. It takes SIGIO. */
void folder_watch(struct folder *folder, struct event_base *loop);
void folder_unwatch(struct folder *folder);
/* Removes a directory that folder_make() was asked for, with all that was noted for it. */
void folder_release(struct folder *folder, const char *directory);
/* Removes the folder, whoever has made it. */
void folder_clear(struct folder *folder);
/* Removes this user's folders that lie beside it and whose owners on this host have died. */
void folder_sweep(const struct folder *folder);

/* Has `path` removed along with `directory`, which folder_make() has made directly in the folder. */
void folder_remove_later(struct folder *folder, const char *directory, const char *path, bool recursive);
/* Replaces all that was noted for `directory`: of the tree at `path`, only the copies go (lib/os/copies.h).
 */
void folder_prune_later(struct folder *folder, const char *directory, const char *path, const char *manifest);
/* Removes a directory that the caller has made by itself. */
void folder_remove(const char *directory);
