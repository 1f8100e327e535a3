#include "lib/os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/map.h"
#include "lib/base/mem.h"
#include "lib/os/random.h"

#define ACL "system.posix_acl_access"

bool write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);

        if (written >= 0)
            done += written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static bool write_and_close(int fd, const void *data, size_t size)
{
    if (fd < 0)
        return false;
    bool written = write_all(fd, data, size);
    return close(fd) == 0 && written;
}

bool file_write(int dir, const char *path, int flags, const void *data, size_t size)
{
    return write_and_close(openat(dir, path, O_WRONLY | O_CLOEXEC | O_NOCTTY | flags, 0666), data, size);
}

/* Lets those use `to` who may use `from`, and nobody else. What cannot be copied stays private. */
static void copy_permissions(int from, int to)
{
    char acl[4096];
    ssize_t acl_size = fgetxattr(from, ACL, acl, sizeof acl);
    struct stat about;

    if (fstat(from, &about) < 0)
        return;
    bool same_group = fchown(to, about.st_uid, about.st_gid) == 0 || fchown(to, -1, about.st_gid) == 0;
    if (acl_size <= 0) {
        fremovexattr(to, ACL); /* the directory's default */
        fchmod(to, about.st_mode & (same_group ? 0777 : 0707));
    } else if (same_group) {
        fsetxattr(to, ACL, acl, acl_size, 0); /* which sets the mode too */
    }
}

/* Creates `draft` with the permissions of `model`, or the usual ones if there is no such file. */
static int create_like(int dir, const char *draft, const char *model)
{
    int old = openat(dir, model, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW);
    int fd = openat(dir, draft, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, old < 0 ? 0666 : 0600);

    if (old >= 0 && fd >= 0)
        copy_permissions(old, fd);
    if (old >= 0)
        close(old);
    return fd;
}

bool file_replace(int dir, const char *path, const void *data, size_t size)
{
    char *draft = xasprintf("%s.%08x.tmp", path, random_u32());
    bool done =
        write_and_close(create_like(dir, draft, path), data, size) && renameat(dir, draft, dir, path) == 0;
    int errnum = errno;

    if (!done)
        unlinkat(dir, draft, 0);
    free(draft);
    errno = errnum;
    return done;
}

bool file_has_data(const char *path)
{
    struct stat about;

    return stat(path, &about) == 0 && (S_ISBLK(about.st_mode) || (S_ISREG(about.st_mode) && about.st_size)) &&
           file_as_stream(path) < 0;
}

bool file_is(const char *path, file_kind_fn *kind)
{
    char beginning[256] = "";
    int fd = file_has_data(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return false;
    bool is = read(fd, beginning, sizeof beginning - 1) > 0 && kind(beginning);
    close(fd);
    return is;
}

/* The regular file to replace, behind any links; NULL for what must be written into. The caller frees it. */
static char *replaceable(const char *path)
{
    struct stat about;

    if (lstat(path, &about) < 0)
        return xstrdup(path);
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) ? realpath(path, NULL) : NULL;
}

bool file_can_save(const char *path, file_kind_fn *kind)
{
    if (file_as_stream(path) >= 0)
        return true;
    char *file = replaceable(path);
    struct stat about;
    int errnum = 0;
    if (stat(path, &about) == 0 && S_ISDIR(about.st_mode))
        errnum = EISDIR;
    else if (file_has_data(path) && !file_is(path, kind))
        errnum = EEXIST;
    else if (file ? access(dirname(file), W_OK | X_OK) < 0 : access(path, W_OK) < 0 && errno != ENOENT)
        errnum = errno;
    free(file);
    errno = errnum;
    return !errnum;
}

bool file_save(const char *path, file_kind_fn *kind, const char *text)
{
    if (!file_can_save(path, kind))
        return false;
    char *file = replaceable(path);
    int stream = file_as_stream(path);
    bool saved = stream >= 0 ? write_all(stream, text, strlen(text))
                 : file      ? file_replace(AT_FDCWD, file, text, strlen(text))
                             : file_write(AT_FDCWD, path, O_CREAT | O_TRUNC, text, strlen(text));
    int errnum = errno;

    free(file);
    errno = errnum;
    return saved;
}

bool file_make_parents(const char *path)
{
    char *copy = xstrdup(path);
    bool made = true;

    for (char *slash = strchr(copy + (*copy == '/'), '/'); slash && made; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        made = mkdir(copy, 0777) == 0 || errno == EEXIST;
        *slash = '/';
    }
    free(copy);
    return made;
}

uint64_t file_stamp(const struct stat *about)
{
    int64_t facts[] = {about->st_size, about->st_mtim.tv_sec, about->st_mtim.tv_nsec};

    return hash_bytes(facts, sizeof facts) | 1;
}

int file_as_stream(const char *path)
{
    struct stat file, stream;

    if (stat(path, &file) < 0)
        return -1;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &stream) == 0 && stream.st_dev == file.st_dev && stream.st_ino == file.st_ino)
            return fd;
    return -1;
}
