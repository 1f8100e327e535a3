/* What the kernel tells about processes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "lib/base/mem.h"
#include "lib/base/msec.h"

/* Reads the beginning of a file into `text` and ends it with a NUL. False if there is nothing. */
bool procfs_read(char *text, size_t size, const char *path_format, ...) PRINTF_LIKE(3);

struct procfs_stat {
    pid_t pid, parent, group, session;
    bool paused, uninterruptible, runnable;
    bool dead;                /* only its status is left, for its parent to take */
    bool ending;              /* it is exiting, dumping core, or has a fatal signal on its way */
    bool only_forked;         /* it has executed no program of its own */
    uint32_t ignored, caught; /* a bit for each signal, from 1 up */
    uint64_t rss_kb;
    uint64_t cpu_ms; /* with that of the children it has waited for */
    msec_t started;  /* by boot_clock_now(), to a clock tick */
};

static inline bool procfs_has_signal(uint32_t bits, int signo)
{
    return bits & 1U << (signo - 1);
}

bool procfs_stat(pid_t pid, struct procfs_stat *stat);
/* `roots` maps process ids to values. Visits each of them, their descendants, and the members of their
 * process groups, with the root's value. */
void procfs_each_below(const struct map *roots, void (*each)(void *value, const struct procfs_stat *stat));

/* Fills a process table, which maps process ids to struct procfs_stat, with all processes below this one.
 * Clear it with free(). */
void procfs_descendants(struct map *table);
/* The value in `roots` of the process, of its process group, or of its nearest such ancestor in the table. */
void *procfs_root_of(const struct map *table, const struct map *roots, const struct procfs_stat *stat);
/* Whether the process, or one of its ancestors in the table, is in the set. */
bool procfs_is_below(const struct map *table, const struct procfs_stat *stat, const struct idset *ancestors);
void procfs_add_descendants(const struct map *table, struct idset *pids);
/* Of all processes of this user, as RLIMIT_NPROC counts them. */
size_t procfs_count_threads(uid_t user);
/* The beginning of its command line, on one line. The caller frees it. */
char *procfs_command(pid_t pid);
/* The value that the variable had when the process started, or NULL. The caller frees it. */
char *procfs_getenv(pid_t pid, const char *name);

struct procfs_file {
    int fd;
    const char *target;    /* the beginning of its path */
    uint64_t pipe, socket; /* its inode, if it is one; else 0 */
    bool writes;
};

/* Visits a process's descriptors. False if it hides them. */
bool procfs_each_file(const struct procfs_stat *process,
                      void (*each)(void *ctx, const struct procfs_stat *process,
                                   const struct procfs_file *file),
                      void *ctx);
/* The inode of the pipe that a descriptor leads to, or 0. */
uint64_t procfs_pipe(pid_t pid, int fd);
