/* Private temporary directories, and their removal however their owner ends. */
#pragma once

#include <event2/event.h>

#include "lib/base/error.h"
#include "lib/base/map.h"

/* It has a name from the start, so that the owner's parent knows it, and exists only once it is needed. While
 * it exists it is locked: one that is not locked has lost its owner, and systemd-tmpfiles spares one that is.
 * Other cleaners do not, so the owner remembers what it has made and noted, and can put that back. */
struct private_dir {
    char *path;
    int lock;                  /* -1 until it is made */
    struct private_dir *index; /* if set, it is made too, and whoever removes that one removes this one */
    struct map directories;    /* path -> the struct buf of its notes, for those that should exist */
    struct dir_watch *watch;   /* NULL outside private_dir_watch() */
};

/* Names a directory in `parent`, or in /tmp or /dev/shm if that is NULL or cannot be written. */
void private_dir_init(struct private_dir *dir, const char *parent);
/* Makes what is missing of `directory`, which is `dir->path` or lies below it. */
bool private_dir_make(struct private_dir *dir, const char *directory, struct error *err);
/* Puts back the directories, locks and notes that a cleaner has removed, the index's too. If nothing is
 * missing, it costs a stat or two for each directory. */
void private_dir_restore(struct private_dir *dir);
/* Has that done whenever a cleaner strikes, until private_dir_unwatch(), which must come before `loop` is
 * freed. Call it before the directory and its index are made, and for one directory in a process. It takes
 * SIGIO.
 */
void private_dir_watch(struct private_dir *dir, struct event_base *loop);
void private_dir_unwatch(struct private_dir *dir);
/* Removes a directory that private_dir_make() was asked for, with all that was noted for it. */
void private_dir_release(struct private_dir *dir, const char *directory);
/* Removes the directory, whoever has made it. */
void private_dir_clear(struct private_dir *dir);
/* Removes this user's directories that lie beside it and whose owners on this host have died. */
void private_dir_sweep(const struct private_dir *dir);

/* Has `path` removed along with `directory`, which private_dir_make() has made directly in `dir`. */
void private_dir_remove_later(struct private_dir *dir, const char *directory, const char *path,
                              bool recursive);
/* Replaces all that was noted for `directory`: of the tree at `path`, only the copies go (lib/os/copies.h).
 */
void private_dir_prune_later(struct private_dir *dir, const char *directory, const char *path,
                             const char *manifest);
/* Removes a directory that the caller has made by itself. */
void private_dir_remove(const char *directory);
