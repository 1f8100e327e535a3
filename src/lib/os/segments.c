#include "lib/os/segments.h"

#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/os/file_lines.h"
#include "lib/os/loop.h"
#include "lib/os/procfs.h"

#define MPICH_PREFIX "/dev/shm/mpich_shar_tmp"
#define MPICH_PREFIX_HEX "2F6465762F73686D2F6D706963685F736861725F746D70"
#define UCX_PREFIX "/dev/shm/ucx_shm_posix_"
/* A glob for the names as the libraries form them, with GLOB_BRACE. */
#define ANY_SEGMENT "{" MPICH_PREFIX "??????," UCX_PREFIX "[0-9a-f]*}"

enum {
    MPICH_RANDOM_SIZE = 6,
    JUST_NOW_MS = 1000,
};

struct segment_search {
    struct strv candidates, *found;
};

/* MPICH 3 sends the path as it is, and MPICH 4 in hexadecimal. */
char *segments_find_announced(const char *request, size_t size)
{
    const char *plain = memmem(request, size, "=" MPICH_PREFIX, sizeof MPICH_PREFIX);
    const char *hex = memmem(request, size, "=" MPICH_PREFIX_HEX, sizeof MPICH_PREFIX_HEX);
    char random[MPICH_RANDOM_SIZE + 1] = "";

    if (!plain && !hex)
        return NULL;
    const char *next = plain ? plain + sizeof MPICH_PREFIX : hex + sizeof MPICH_PREFIX_HEX;
    for (int i = 0, width = plain ? 1 : 2; i < MPICH_RANDOM_SIZE; i++, next += width) {
        if (request + size - next < width)
            return NULL;
        random[i] = (char)(plain ? *next : strtol((char[]){next[0], next[1], '\0'}, NULL, 16));
        if (!isalnum((unsigned char)random[i]))
            return NULL;
    }
    return xasprintf(MPICH_PREFIX "%s", random);
}

/* -1 unless it is a file of this user's. */
static int open_own(const char *path, struct stat *about)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd >= 0 && (fstat(fd, about) != 0 || !S_ISREG(about->st_mode) || about->st_uid != geteuid())) {
        close(fd);
        return -1;
    }
    return fd;
}

/* The kernel grants a write lease only on a file that no other process has open or mapped. */
static bool is_unused(int fd)
{
    return fcntl(fd, F_SETSIG, SIGWINCH) == 0 && /* for whoever breaks the lease: SIGIO would kill */
           fcntl(fd, F_SETLEASE, F_WRLCK) == 0 && fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

static void consider(struct segment_search *search, const char *path)
{
    for (size_t i = search->candidates.count; i--;)
        if (strcmp(search->candidates.items[i], path) == 0) {
            strv_add(search->found, path);
            strv_remove(&search->candidates, i);
        }
}

static void search_mappings(struct segment_search *search, pid_t pid)
{
    struct file_lines maps = file_lines_open('\n', "/proc/%d/maps", pid);

    while (file_lines_next(&maps))
        if (strchr(maps.line, '/'))
            consider(search, strchr(maps.line, '/'));
    file_lines_close(&maps);
}

static void search_process(void *search, const struct procfs_stat *process)
{
    char *pattern = xasprintf("/proc/%d/fd/*", process->pid);
    glob_t links = {0};

    glob(pattern, GLOB_NOSORT, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char target[NAME_MAX] = "";

        if (readlink(links.gl_pathv[i], target, sizeof target - 1) > 0)
            consider(search, target);
    }
    globfree(&links);
    free(pattern);
    search_mappings(search, process->pid);
}

void segments_find_held(pid_t pid, struct strv *paths)
{
    struct segment_search search = {.found = paths};
    struct map roots = {0};
    glob_t files = {0};

    glob(ANY_SEGMENT, GLOB_NOSORT | GLOB_BRACE, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        int fd = open_own(files.gl_pathv[i], &(struct stat){0});

        if (fd < 0)
            continue;
        if (!is_unused(fd))
            strv_add(&search.candidates, files.gl_pathv[i]);
        close(fd);
    }
    globfree(&files);
    map_put(&roots, pid, &search);
    if (search.candidates.count) /* seldom, and reading all of /proc takes time */
        procfs_each_below(&roots, search_process);
    map_clear(&roots, NULL);
    strv_clear(&search.candidates);
}

static bool holds_only_zeros(int fd)
{
    static const char zeros[4096];
    char block[sizeof zeros];
    ssize_t size;

    while ((size = read(fd, block, sizeof block)) > 0)
        if (memcmp(block, zeros, size) != 0)
            return false;
    return size == 0;
}

static bool was_just_filled(const struct stat *about)
{
    msec_t written = about->st_mtim.tv_sec * 1000 + about->st_mtim.tv_nsec / 1000000;

    return (about->st_mode & 0177) == 0 && about->st_blocks > 0 && clock_wall() - written < JUST_NOW_MS;
}

void segments_remove_unfinished(void)
{
    glob_t files = {0};
    struct stat about;

    glob(ANY_SEGMENT, GLOB_NOSORT | GLOB_BRACE, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        int fd = open_own(files.gl_pathv[i], &about);

        if (fd < 0)
            continue;
        if (was_just_filled(&about) && is_unused(fd) && holds_only_zeros(fd))
            unlink(files.gl_pathv[i]);
        close(fd);
    }
    globfree(&files);
}
