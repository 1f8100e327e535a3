#include "lib/control/state_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/os/files.h"
#include "lib/os/loop.h"

enum {
    BIND_TO_LISTEN_SECONDS = 5, /* a younger socket that refuses may be about to listen */
    RESTORE_TIMEOUT_MS = 4 * STATE_DIR_RESTORE_DELAY_MS,
    RESTORE_POLL_MS = 10,
};

static int open_private(const char *path, struct error *err)
{
    struct stat about;

    if (mkdir(path, 0700) < 0 && errno != EEXIST) {
        error_set(err, "cannot make %s: %s", path, strerror(errno));
        return -1;
    }
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &about) < 0)
        error_set(err, "cannot use %s: %s", path,
                  errno == ENOTDIR ? "it is not a directory" : strerror(errno));
    else if (about.st_uid != geteuid())
        error_set(err, "cannot use %s: it belongs to another user", path);
    else if (about.st_mode & 077)
        error_set(err, "cannot use %s: it is not private (mode %03o)", path, about.st_mode & 0777);
    else
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

struct state_dir *state_dir_make(struct error *err)
{
    const char *parent = getenv("TUTTI_STATE_DIR");
    struct state_dir dir = {.path = xasprintf("%s/tutti-%u", parent && *parent ? parent : "/tmp", geteuid())};

    dir.fd = open_private(dir.path, err);
    if (dir.fd >= 0)
        return xmemdup(&dir, sizeof dir);
    error_hint(err, "%s, or set TUTTI_STATE_DIR to another directory",
               access(dir.path, F_OK) == 0 ? "remove it"
                                           : "see that the directory above it exists and is writable");
    free(dir.path);
    return NULL;
}

static bool has_sockets(const struct state_dir *dir)
{
    struct strv names = {0};

    state_dir_list(dir, ".sock", &names);
    bool found = names.count > 0;
    strv_clear(&names);
    return found;
}

struct state_dir *state_dir_open(struct error *err)
{
    struct state_dir *dir = state_dir_make(err);
    struct stat about;

    if (!dir || fstat(dir->fd, &about) < 0)
        return dir;
    msec_t age = clock_wall() - (about.st_mtim.tv_sec * 1000 + about.st_mtim.tv_nsec / 1000000);
    for (age = msec_max(age, 0); age < RESTORE_TIMEOUT_MS && !has_sockets(dir); age += RESTORE_POLL_MS)
        usleep(RESTORE_POLL_MS * 1000);
    return dir;
}

void state_dir_settle(const struct state_dir *dir)
{
    msec_t then = clock_wall() - RESTORE_TIMEOUT_MS;

    futimens(dir->fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {then / 1000, then % 1000 * 1000000}});
}

bool state_dir_restore(const struct state_dir *dir)
{
    struct stat held, named;
    struct error ignored;

    if (fstat(dir->fd, &held) == 0 && lstat(dir->path, &named) == 0 && held.st_dev == named.st_dev &&
        held.st_ino == named.st_ino)
        return true;
    int fd = file_make_parents(dir->path) ? open_private(dir->path, &ignored) : -1;
    if (fd < 0)
        return false;
    bool restored = dup3(fd, dir->fd, O_CLOEXEC) >= 0;
    close(fd);
    return restored;
}

void state_dir_free(struct state_dir *dir)
{
    if (!dir)
        return;
    close(dir->fd);
    free(dir->path);
    free(dir);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void state_dir_list(const struct state_dir *dir, const char *suffix, struct strv *names)
{
    struct dirent **entries;

    state_dir_restore(dir);
    int count = scandirat(dir->fd, ".", &entries, NULL, NULL);

    for (int i = 0; i < count; i++) {
        if (ends_with(entries[i]->d_name, suffix))
            strv_add(names, entries[i]->d_name);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    if (names->count)
        qsort(names->items, names->count, sizeof(char *), by_name);
}

struct sockaddr_un state_dir_address(const struct state_dir *dir, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", dir->fd, name);
    return address;
}

int state_dir_connect(const struct state_dir *dir, const char *name)
{
    char target[64] = "";
    const char *socket_name = readlinkat(dir->fd, name, target, sizeof target - 1) > 0 ? target : name;
    struct sockaddr_un address = state_dir_address(dir, socket_name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct stat about;

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    if (errno == ECONNREFUSED && fstatat(dir->fd, socket_name, &about, 0) == 0 &&
        about.st_mtime + BIND_TO_LISTEN_SECONDS < time(NULL))
        unlinkat(dir->fd, socket_name, 0);
    close(fd);
    return -1;
}

int state_dir_connect_launch(const struct state_dir *dir, const char *id)
{
    size_t length = strcspn(id, ".");
    struct strv names = {0};
    int fd = -1;

    state_dir_list(dir, ".sock", &names);
    for (size_t i = names.count; fd < 0 && i--;) /* "ID.sock" sorts after "ID-NODE.sock" */
        if (strcspn(names.items[i], "-.") == length && strncmp(names.items[i], id, length) == 0)
            fd = state_dir_connect(dir, names.items[i]);
    strv_clear(&names);
    return fd;
}

bool state_dir_answers(const struct state_dir *dir, const char *id)
{
    int fd = state_dir_connect_launch(dir, id);

    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

void state_dir_launches(const struct state_dir *dir, struct strv *ids)
{
    struct strv names = {0};

    state_dir_list(dir, ".sock", &names);
    for (size_t i = 0; i < names.count; i++) {
        names.items[i][strcspn(names.items[i], "-.")] = '\0';
        if (i == 0 || strcmp(names.items[i], names.items[i - 1]) != 0)
            strv_add(ids, names.items[i]);
    }
    strv_clear(&names);
}
