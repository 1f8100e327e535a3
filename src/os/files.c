#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/mem.h"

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

bool file_write(int dir, const char *path, int flags, const void *data, size_t size)
{
    int fd = openat(dir, path, O_WRONLY | O_CLOEXEC | O_NOCTTY | flags, 0666);

    if (fd < 0)
        return false;
    bool written = write_all(fd, data, size);
    return close(fd) == 0 && written;
}

bool file_replace(int dir, const char *path, const void *data, size_t size)
{
    char *draft = xasprintf("%s.%08x.tmp", path, arc4random());
    bool done = file_write(dir, draft, O_CREAT | O_EXCL, data, size) && renameat(dir, draft, dir, path) == 0;
    int errnum = errno;

    if (!done)
        unlinkat(dir, draft, 0);
    free(draft);
    errno = errnum;
    return done;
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
