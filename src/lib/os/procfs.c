#include "lib/os/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/file_lines.h"

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    FIELD_PARENT = 4,
    FIELD_GROUP = 5,
    FIELD_SESSION = 6,
    FIELD_FLAGS = 9,
    FIELD_TIMES = 14,
    FIELD_THREADS = 20,
    FIELD_STARTED = 22,
    FIELD_RSS = 24,
    FIELD_PENDING = 31,
    FIELD_IGNORED = 33,
    FIELD_CAUGHT = 34,
};

enum {
    COMMAND_LENGTH = 60
};

enum {
    PF_EXITING = 0x4,
    PF_FORKNOEXEC = 0x40,
    PF_DUMPCORE = 0x200,
    PF_SIGNALED = 0x400,
};

bool procfs_read(char *text, size_t size, const char *path_format, ...)
{
    va_list args;

    va_start(args, path_format);
    char *path = xvasprintf(path_format, args);
    va_end(args);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    text[0] = '\0';
    if (fd < 0)
        return false;
    ssize_t length = read(fd, text, size - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

bool procfs_stat(pid_t pid, struct procfs_stat *stat)
{
    char text[1024], *at;
    uint64_t field[FIELD_CAUGHT + 1];

    if (!procfs_read(text, sizeof text, "/proc/%d/stat", pid) || !(at = strrchr(text, ')')) || strlen(at) < 4)
        return false;
    char state = at[2];
    at += 3;
    for (int i = FIELD_PARENT; i <= FIELD_CAUGHT; i++)
        field[i] = strtoull(at, &at, 10);

    const uint64_t *times = field + FIELD_TIMES;
    *stat = (struct procfs_stat){
        .pid = pid,
        .parent = (pid_t)field[FIELD_PARENT],
        .group = (pid_t)field[FIELD_GROUP],
        .session = (pid_t)field[FIELD_SESSION],
        .runnable = state == 'R',
        .dead = state == 'Z' && field[FIELD_THREADS] <= 1,
        .paused = state == 'T',
        .uninterruptible = state == 'D',
        /* A first thread may exit and leave the others running. */
        .ending = (field[FIELD_FLAGS] & (PF_DUMPCORE | PF_SIGNALED)) ||
                  ((field[FIELD_FLAGS] & PF_EXITING) && (state != 'Z' || field[FIELD_THREADS] <= 1)) ||
                  procfs_has_signal(field[FIELD_PENDING], SIGKILL),
        .only_forked = field[FIELD_FLAGS] & PF_FORKNOEXEC,
        .ignored = field[FIELD_IGNORED],
        .caught = field[FIELD_CAUGHT],
        .rss_kb = field[FIELD_RSS] * (sysconf(_SC_PAGESIZE) / 1024),
        .cpu_ms = (times[0] + times[1] + times[2] + times[3]) * 1000 / sysconf(_SC_CLK_TCK),
        .started = (msec_t)(field[FIELD_STARTED] * 1000 / sysconf(_SC_CLK_TCK)),
    };
    return true;
}

static void each_pid(void (*each)(void *ctx, pid_t pid), void *ctx)
{
    DIR *proc = opendir("/proc");

    if (!proc)
        return;
    for (const struct dirent *entry; (entry = readdir(proc));)
        if (isdigit((unsigned char)entry->d_name[0]))
            each(ctx, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(proc);
}

static void record(void *table, pid_t pid)
{
    struct procfs_stat stat;

    if (procfs_stat(pid, &stat))
        map_put(table, pid, xmemdup(&stat, sizeof stat));
}

void *procfs_root_of(const struct map *table, const struct map *roots, const struct procfs_stat *stat)
{
    /* The table is not of one moment, so it may hold a cycle. */
    for (size_t steps = 0; stat && steps < table->count; steps++, stat = map_get(table, stat->parent)) {
        void *value = map_get(roots, stat->pid);

        if (value || (value = map_get(roots, stat->group)))
            return value;
    }
    return NULL;
}

bool procfs_is_below(const struct map *table, const struct procfs_stat *stat, const struct idset *ancestors)
{
    for (size_t steps = 0; stat && steps <= table->count; steps++, stat = map_get(table, stat->parent))
        if (idset_has(ancestors, stat->pid))
            return true;
    return false;
}

void procfs_add_descendants(const struct map *table, struct idset *pids)
{
    MAP_EACH (entry, table)
        if (procfs_is_below(table, entry->value, pids))
            idset_add(pids, entry->id);
}

void procfs_each_below(const struct map *roots, void (*each)(void *value, const struct procfs_stat *stat))
{
    struct map table = {0};

    each_pid(record, &table);
    MAP_EACH (entry, &table) {
        void *value = procfs_root_of(&table, roots, entry->value);

        if (value)
            each(value, entry->value);
    }
    map_clear(&table, free);
}

void procfs_descendants(struct map *table)
{
    struct map all = {0};

    each_pid(record, &all);
    pid_t self = getpid();
    MAP_EACH (entry, &all) {
        const struct procfs_stat *stat = entry->value;

        for (size_t steps = 0; stat && stat->parent != self && steps < all.count; steps++)
            stat = map_get(&all, stat->parent);
        if (stat && stat->parent == self)
            map_put(table, entry->id, xmemdup(entry->value, sizeof *stat));
    }
    map_clear(&all, free);
}

struct thread_count {
    uid_t user;
    size_t threads;
};

/* The directory of a process's threads has a link for each, and two more. */
static void count_threads(void *ctx, pid_t pid)
{
    struct thread_count *count = ctx;
    struct stat about;
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/task", pid);
    if (stat(path, &about) == 0 && about.st_uid == count->user && about.st_nlink > 2)
        count->threads += about.st_nlink - 2;
}

size_t procfs_count_threads(uid_t user)
{
    struct thread_count count = {user, 0};

    each_pid(count_threads, &count);
    return count.threads;
}

char *procfs_command(pid_t pid)
{
    char text[COMMAND_LENGTH + 1] = "";

    if (!procfs_read(text, sizeof text, "/proc/%d/cmdline", pid))
        procfs_read(text, sizeof text, "/proc/%d/comm", pid);
    size_t length = COMMAND_LENGTH;
    bool cut = text[length - 1];

    while (length && (unsigned char)text[length - 1] <= ' ')
        length--;
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ')
            text[i] = ' ';
    return xasprintf("%.*s%s", (int)length, text, cut ? "..." : "");
}

char *procfs_getenv(pid_t pid, const char *name)
{
    struct file_lines entries = file_lines_open('\0', "/proc/%d/environ", pid);
    size_t length = strlen(name);
    char *value = NULL;

    while (!value && file_lines_next(&entries))
        if (starts_with(entries.line, name) && entries.line[length] == '=')
            value = xstrdup(entries.line + length + 1);
    file_lines_close(&entries);
    return value;
}

static uint64_t inode_after(const char *target, const char *prefix)
{
    return starts_with(target, prefix) ? strtoull(target + strlen(prefix), NULL, 10) : 0;
}

bool procfs_each_file(const struct procfs_stat *process,
                      void (*each)(void *ctx, const struct procfs_stat *process,
                                   const struct procfs_file *file),
                      void *ctx)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/fd", process->pid);
    DIR *dir = opendir(path);
    if (!dir)
        return errno != EACCES || process->dead || process->ending;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        char target[64] = "";
        struct stat link; /* its mode is that of the descriptor */

        if (readlinkat(dirfd(dir), entry->d_name, target, sizeof target - 1) > 0 &&
            fstatat(dirfd(dir), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0)
            each(ctx, process,
                 &(struct procfs_file){(int)strtol(entry->d_name, NULL, 10), target,
                                       inode_after(target, "pipe:["), inode_after(target, "socket:["),
                                       link.st_mode & S_IWUSR});
    }
    closedir(dir);
    return true;
}

uint64_t procfs_pipe(pid_t pid, int fd)
{
    char path[48], target[32] = "";

    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    return readlink(path, target, sizeof target - 1) > 0 ? inode_after(target, "pipe:[") : 0;
}
