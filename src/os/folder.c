#include "os/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/copies.h"

/* Holds the paths that go with a directory, each ended by a NUL: after 'r' (recursive), 'n' (a folder with
 * notes of its own) or 'f', after 'c' (copies) and a time, or as a pattern after 'u' (unused) and a time. */
#define NOTES ".remove"

enum {
    NOTE_LEVELS = 2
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

void folder_init(struct folder *folder, const char *parent)
{
    char *prefix = name_prefix();
    uint64_t unique = getpid();

    if (!is_writable(parent))
        parent = is_writable("/tmp") || !is_writable("/dev/shm") ? "/tmp" : "/dev/shm";
    if (getrandom(&unique, sizeof unique, 0) < 0)
        abort();
    *folder = (struct folder){xasprintf("%s/%s%012" PRIx64, parent, prefix, unique >> 16), .lock = -1};
    free(prefix);
}

/* -1 unless it is a directory of this user's. */
static int open_own(int parent, const char *name, struct stat *status)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd >= 0 && (fstat(fd, status) != 0 || status->st_uid != geteuid())) {
        close(fd);
        return -1;
    }
    return fd;
}

static bool make_locked(struct folder *folder)
{
    struct stat status;

    while (folder->lock < 0) { /* another launch's sweep may come between mkdir and flock */
        if (mkdir(folder->path, 0700) != 0)
            break;
        chmod(folder->path, 0700); /* whatever the umask */
        folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder->lock < 0 && errno != ENOENT)
            break;
        if (folder->lock >= 0 && flock(folder->lock, LOCK_SH) == 0 && lstat(folder->path, &status) != 0) {
            close(folder->lock);
            folder->lock = -1;
        }
    }
    return folder->lock >= 0;
}

static void write_note(const char *directory, const char *mode, const char *kind, const char *path)
{
    char *file = xasprintf("%s/" NOTES, directory);
    FILE *notes = fopen(file, mode);

    free(file);
    if (!notes)
        return;
    fprintf(notes, "%s%s%c", kind, path, '\0');
    fclose(notes);
}

bool folder_make(struct folder *folder, const char *directory, struct error *err)
{
    if (folder->lock < 0 && folder->index && make_locked(folder->index))
        write_note(folder->index->path, "ae", "n", folder->path);
    bool made = make_locked(folder);

    for (size_t length = strlen(folder->path); made && directory[length];) {
        length += 1 + strcspn(directory + length + 1, "/");
        char *path = xstrndup(directory, length);
        made = mkdir(path, 0700) == 0 || errno == EEXIST;
        free(path);
    }
    if (made)
        return true;
    error_set(err, "cannot make a folder in %.*s: %s", (int)(strrchr(folder->path, '/') - folder->path),
              folder->path, strerror(errno));
    return error_hint(err, "free some space there, or point TMPDIR to a folder that can be written");
}

void folder_remove_later(const char *directory, const char *path, bool recursive)
{
    write_note(directory, "ae", recursive ? "r" : "f", path);
}

void folder_remove_unused_later(const char *directory, const char *pattern)
{
    char *kind = xasprintf("u%lld", (long long)time(NULL));

    write_note(directory, "ae", kind, pattern);
    free(kind);
}

void folder_prune_later(const char *directory, const char *path, time_t copied)
{
    char *kind = xasprintf("c%lld", (long long)copied);

    write_note(directory, "we", kind, path);
    free(kind);
}

/* The kernel grants a write lease only on a file that no other process has open or mapped. */
static void remove_if_unused(const char *path, time_t since)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return;
    if (fstat(fd, &status) == 0 && status.st_uid == geteuid() && status.st_mtime >= since &&
        fcntl(fd, F_SETSIG, SIGWINCH) == 0 && /* for whoever breaks the lease: SIGIO would kill */
        fcntl(fd, F_SETLEASE, F_WRLCK) == 0)
        unlink(path);
    close(fd);
}

static void remove_unused(const char *note)
{
    char *pattern;
    time_t since = strtoll(note, &pattern, 10);
    glob_t files = {0};

    glob(pattern, GLOB_NOSORT, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        remove_if_unused(files.gl_pathv[i], since);
    globfree(&files);
}

static void remove_copies(const char *note)
{
    char *path;
    time_t copied = strtoll(note, &path, 10);

    copies_remove(path, copied);
}

static void remove_tree(int parent, const char *name, dev_t device, int note_levels);

static void follow_notes(int directory)
{
    int fd = openat(directory, NOTES, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    FILE *notes = fd >= 0 ? fdopen(fd, "r") : NULL;
    char *note = NULL;
    size_t capacity = 0;

    if (!notes)
        return;
    /* A note that a full disk or a kill has cut short would name some other path. */
    for (ssize_t size; (size = getdelim(&note, &capacity, '\0', notes)) > 2 && note[size - 1] == '\0';) {
        if (note[0] == 'r' || note[0] == 'n')
            remove_tree(AT_FDCWD, note + 1, 0, note[0] == 'n' ? NOTE_LEVELS : 0);
        else if (note[0] == 'u')
            remove_unused(note + 1);
        else if (note[0] == 'c')
            remove_copies(note + 1);
        else
            remove(note + 1);
    }
    free(note);
    fclose(notes);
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
        fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW);
    int fd = open_own(parent, name, &status);
    DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;
    if (!directory)
        return;
    if (note_levels > 0)
        follow_notes(fd);
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_tree(fd, entry->d_name, status.st_dev, note_levels - 1);
    closedir(directory);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void folder_remove(const char *directory)
{
    remove_tree(AT_FDCWD, directory, 0, 1);
}

void folder_clear(struct folder *folder)
{
    remove_tree(AT_FDCWD, folder->path, 0, NOTE_LEVELS);
    if (folder->lock >= 0)
        close(folder->lock);
    free(folder->path);
    *folder = (struct folder){.lock = -1};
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

void folder_sweep(const struct folder *folder)
{
    const char *name = strrchr(folder->path, '/') + 1;
    char *path = xstrndup(folder->path, name - folder->path);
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
