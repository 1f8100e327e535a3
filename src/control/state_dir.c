#include "control/state_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    BIND_TO_LISTEN_SECONDS = 5
}; /* a younger socket that refuses may be about to listen */

static int open_private(const char *path, struct error *err)
{
    struct stat about;

    if (mkdir(path, 0700) < 0 && errno != EEXIST) {
        error_set(err, "cannot make %s: %s", path, strerror(errno));
        return -1;
    }
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &about) < 0)
        error_set(err, "cannot use %s: %s", path, errno == ENOTDIR ? "it is not a folder" : strerror(errno));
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

struct state_dir *state_dir_open(struct error *err)
{
    const char *parent = getenv("TUTTI_STATE_DIR");
    struct state_dir dir = {.path = xasprintf("%s/tutti-%u", parent && *parent ? parent : "/tmp", geteuid())};

    dir.fd = open_private(dir.path, err);
    if (dir.fd >= 0)
        return xmemdup(&dir, sizeof dir);
    error_hint(err, "%s, or set TUTTI_STATE_DIR to another folder",
               access(dir.path, F_OK) == 0 ? "remove it" : "make the folder above it writable");
    free(dir.path);
    return NULL;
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
