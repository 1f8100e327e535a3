#include "lib/os/private_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/os/copies.h"
#include "lib/os/dir_watch.h"
#include "lib/os/files.h"
#include "lib/os/random.h"

/* Holds the paths that go with a directory, each ended by a NUL: after 'f' (a file), 'r' (recursive), 'n' (a
 * directory with notes of its own), or 'p' (preloaded copies) and their manifest. */
#define NOTES ".remove"

enum {
    NOTE_LEVELS = 2,
    RESTORE_DELAY_MS = 100, /* sooner would make the cleaner's `rm -r` fail */
};

/* Locks do not reach other hosts that share the file system, so names tell the host. */
static char *name_prefix(void)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host);
    for (char *slash; (slash = strchr(host, '/'));)
        *slash = '_';
    return xasprintf("tutti.%u.%s+", geteuid(), host);
}

static bool is_writable(const char *parent)
{
    return parent && parent[0] == '/' && access(parent, W_OK | X_OK) == 0;
}

void private_dir_init(struct private_dir *dir, const char *parent)
{
    char *prefix = name_prefix();
    uint64_t unique;

    if (!is_writable(parent))
        parent = is_writable("/tmp") || !is_writable("/dev/shm") ? "/tmp" : "/dev/shm";
    random_fill(&unique, sizeof unique);
    *dir = (struct private_dir){xasprintf("%s/%s%012" PRIx64, parent, prefix, unique >> 16), .lock = -1};
    free(prefix);
}

/* -1 unless it is a directory of this user's. */
static int open_own(int parent, const char *name, struct stat *status)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd >= 0 && (fstat(fd, status) != 0 || status->st_uid != geteuid())) {
        close(fd);
        errno = EACCES;
        return -1;
    }
    return fd;
}

static bool is_locked(const struct private_dir *dir)
{
    struct stat held, named;

    return dir->lock >= 0 && fstat(dir->lock, &held) == 0 && lstat(dir->path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

/* It may exist already: a library whose own directory was removed makes that again, with all its parents. */
static bool make_locked(struct private_dir *dir)
{
    struct stat status;

    while (!is_locked(dir)) { /* another launch's sweep may come between mkdir and flock */
        if (dir->lock >= 0) {
            close(dir->lock);
            dir->lock = -1;
        }
        if (file_make_parents(dir->path) && mkdir(dir->path, 0700) == 0)
            chmod(dir->path, 0700); /* whatever the umask */
        else if (errno != EEXIST)
            return false;
        dir->lock = open_own(AT_FDCWD, dir->path, &status);
        if (dir->lock < 0 && errno == ENOENT)
            continue;
        if (dir->lock < 0)
            return false;
        if (status.st_mode & 077)
            fchmod(dir->lock, 0700);
        flock(dir->lock, LOCK_SH);
        if (dir->watch)
            dir_watch_add(dir->watch, dir->lock);
    }
    return true;
}

static struct buf *notes_of(struct private_dir *dir, const char *directory)
{
    struct buf *notes = map_get_name(&dir->directories, directory);

    if (!notes)
        map_put_name(&dir->directories, directory, notes = xcalloc(1, sizeof *notes));
    return notes;
}

/* Notes only grow, so the file lacks what lies beyond its size. */
static void save_notes(const char *directory, const struct buf *notes)
{
    char *file = xasprintf("%s/" NOTES, directory);
    struct stat status;
    size_t saved = notes->size && lstat(file, &status) == 0 ? status.st_size : 0;

    if (saved < notes->size)
        file_write(AT_FDCWD, file, O_CREAT | O_APPEND | O_NOFOLLOW, notes->data + saved, notes->size - saved);
    free(file);
}

static bool make_directory(struct private_dir *dir, const char *directory)
{
    char *inside = xasprintf("%s/", directory);
    bool made = make_locked(dir) && (access(inside, F_OK) == 0 || file_make_parents(inside));

    free(inside);
    if (made)
        save_notes(directory, notes_of(dir, directory));
    return made;
}

/* The note counts even if it cannot be saved, as long as the owner lives. */
static void add_note(struct private_dir *dir, const char *directory, const char *kind, const char *path)
{
    struct buf *notes = notes_of(dir, directory);

    buf_puts(notes, kind);
    buf_add(notes, path, strlen(path) + 1);
    make_directory(dir, directory);
}

bool private_dir_make(struct private_dir *dir, const char *directory, struct error *err)
{
    if (dir->index && !dir->directories.count)
        add_note(dir->index, dir->index->path, "n", dir->path);
    else if (dir->index)
        make_directory(dir->index, dir->index->path);
    notes_of(dir, dir->path);
    if (make_directory(dir, directory))
        return true;
    error_set(err, "cannot make a directory in %.*s: %s", (int)(strrchr(dir->path, '/') - dir->path),
              dir->path, strerror(errno));
    return error_hint(err, "free some space there, or point TMPDIR to a directory that can be written");
}

void private_dir_restore(struct private_dir *dir)
{
    for (; dir; dir = dir->index)
        MAP_EACH (entry, &dir->directories)
            make_directory(dir, entry->name);
}

static void on_removal(void *dir)
{
    private_dir_restore(dir);
}

void private_dir_watch(struct private_dir *dir, struct event_base *loop)
{
    struct dir_watch *watch = dir_watch_new(loop, RESTORE_DELAY_MS, on_removal, dir);

    for (; dir; dir = dir->index)
        dir->watch = watch;
}

void private_dir_unwatch(struct private_dir *dir)
{
    dir_watch_free(dir->watch);
    for (; dir; dir = dir->index)
        dir->watch = NULL;
}

void private_dir_remove_later(struct private_dir *dir, const char *directory, const char *path,
                              bool recursive)
{
    add_note(dir, directory, recursive ? "r" : "f", path);
}

void private_dir_prune_later(struct private_dir *dir, const char *directory, const char *path,
                             const char *manifest)
{
    char *file = xasprintf("%s/" NOTES, directory), *kind = xasprintf("p%s", manifest);

    unlink(file);
    buf_clear(notes_of(dir, directory));
    add_note(dir, directory, kind, path);
    free(kind);
    free(file);
}

static void remove_tree(int parent, const char *name, dev_t device, int note_levels);

static void follow_note(const char *note)
{
    const char *path = strchr(note, '/');

    if (!path)
        return;
    if (note[0] == 'r' || note[0] == 'n') {
        remove_tree(AT_FDCWD, path, 0, note[0] == 'n' ? NOTE_LEVELS : 0);
    } else if (note[0] == 'p') {
        char *manifest = xstrndup(note + 1, path - note - 1);

        copies_remove(path, manifest);
        free(manifest);
    } else if (note[0] == 'f') {
        remove(path);
    }
}

static void follow_saved_notes(int directory)
{
    int fd = openat(directory, NOTES, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    FILE *notes = fd >= 0 ? fdopen(fd, "r") : NULL;
    char *note = NULL;
    size_t capacity = 0;

    if (!notes)
        return;
    /* A note that a full disk or a kill has cut short would name some other path. */
    for (ssize_t size; (size = getdelim(&note, &capacity, '\0', notes)) > 2 && note[size - 1] == '\0';)
        follow_note(note);
    free(note);
    fclose(notes);
}

/* Gives the owner all rights to a directory, and follows no link. fchmodat() can do so from glibc 2.32 on. */
static void open_up(int parent, const char *name)
{
    int fd = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    char path[32];

    if (fd < 0)
        return;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    chmod(path, S_IRWXU);
    close(fd);
}

/* Follows no link, and stays on `device` unless that is 0. */
static void remove_tree(int parent, const char *name, dev_t device, int note_levels)
{
    struct stat status;

    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT || unlinkat(parent, name, AT_REMOVEDIR) == 0)
        return;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || (device && status.st_dev != device))
        return;
    if (S_ISDIR(status.st_mode) && (status.st_mode & S_IRWXU) != S_IRWXU)
        open_up(parent, name);
    int fd = open_own(parent, name, &status);
    DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;
    if (!directory)
        return;
    if (note_levels > 0)
        follow_saved_notes(fd);
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_tree(fd, entry->d_name, status.st_dev, note_levels - 1);
    closedir(directory);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void private_dir_remove(const char *directory)
{
    remove_tree(AT_FDCWD, directory, 0, 0);
}

/* Takes the notes, which may be NULL. The owner goes by these, since a cleaner may have taken the file. */
static void follow_own_notes(void *value)
{
    struct buf *notes = value;

    if (!notes)
        return;
    for (size_t at = 0; at < notes->size; at += strlen(buf_text(notes) + at) + 1)
        follow_note(buf_text(notes) + at);
    buf_clear(notes);
    free(notes);
}

void private_dir_release(struct private_dir *dir, const char *directory)
{
    follow_own_notes(map_remove_name(&dir->directories, directory));
    remove_tree(AT_FDCWD, directory, 0, 0);
}

void private_dir_clear(struct private_dir *dir)
{
    map_clear(&dir->directories, follow_own_notes);
    remove_tree(AT_FDCWD, dir->path, 0, NOTE_LEVELS);
    if (dir->lock >= 0)
        close(dir->lock);
    free(dir->path);
    *dir = (struct private_dir){.lock = -1};
}

static void remove_if_abandoned(int parent, const char *name)
{
    struct stat status;
    int fd = open_own(parent, name, &status);

    if (fd < 0)
        return;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        remove_tree(parent, name, 0, NOTE_LEVELS);
    close(fd);
}

void private_dir_sweep(const struct private_dir *dir)
{
    const char *name = strrchr(dir->path, '/') + 1;
    char *path = xstrndup(dir->path, name - dir->path);
    size_t prefix = strrchr(name, '+') + 1 - name;
    DIR *parent = opendir(path);

    free(path);
    if (!parent)
        return;
    for (const struct dirent *entry; (entry = readdir(parent));)
        if (strncmp(entry->d_name, name, prefix) == 0 && strcmp(entry->d_name, name) != 0)
            remove_if_abandoned(dirfd(parent), entry->d_name);
    closedir(parent);
}
