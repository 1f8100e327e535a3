#include "lib/os/oom.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lib/base/vec.h"
#include "lib/os/procfs.h"

#define FIRST_PID_NAMESPACE 0xEFFFFFFCU /* the kernel's log speaks of its process ids */

enum {
    COUNT_LIFE_MS = 3 * OOM_REFRESH_INTERVAL_MS, /* a large process takes seconds to die */
    VICTIM_LIFE_MS = 60000,
};

struct victim {
    pid_t pid;
    bool of_cgroup;
    uint64_t limit; /* 0: the log did not tell */
    msec_t seen;
};

struct oom {
    char *cgroup; /* the nearest directory that counts kills; NULL if none */
    size_t top;   /* the length of its hierarchy's path */
    bool v1;
    uint64_t kills, unexplained;
    msec_t counted;

    int log;
    uint64_t logged_limit; /* from the report that comes before a kill */
    VEC(struct victim) victims;
};

static bool number_after(const char *text, const char *label, uint64_t *number)
{
    const char *at = strstr(text, label);

    if (at)
        *number = strtoull(at + strlen(label), NULL, 10);
    return at != NULL;
}

static bool read_kills(const struct oom *oom, uint64_t *kills)
{
    char text[512];

    return procfs_read(text, sizeof text, "%s/%s", oom->cgroup,
                       oom->v1 ? "memory.oom_control" : "memory.events") &&
           number_after(text, "\noom_kill ", kills);
}

/* False at the top of the hierarchy. */
static bool go_up(const struct oom *oom, char *dir)
{
    char *slash = strrchr(dir + oom->top, '/');

    if (slash)
        *slash = '\0';
    return slash != NULL;
}

/* A container may see only the lower part of its path, and a cgroup need not have the memory controller. */
static void find_cgroup(struct oom *oom, const char *root)
{
    char text[8192] = "\n";

    procfs_read(text + 1, sizeof text - 1, "%s/proc/self/cgroup", root);
    const char *line = strstr(text, ":memory:");
    oom->v1 = line != NULL;
    if (!line && !(line = strstr(text, "\n0::")))
        return;
    line += strcspn(line, "/");
    int length = (int)strcspn(line, "\n");
    oom->cgroup = xasprintf("%s/sys/fs/cgroup%s%.*s", root, oom->v1 ? "/memory" : "", length, line);
    oom->top = strlen(oom->cgroup) - length;
    while (!read_kills(oom, &oom->kills))
        if (!go_up(oom, oom->cgroup)) {
            free(oom->cgroup);
            oom->cgroup = NULL;
            return;
        }
}

/* The count of kills includes those for the whole host's lack of memory, far below any limit. */
static bool has_met_its_limit(const struct oom *oom, const char *dir)
{
    char text[512];
    uint64_t times = 1;

    if (!oom->v1 && procfs_read(text, sizeof text, "%s/memory.events", dir))
        number_after(text, "\noom ", &times);
    return times > 0;
}

static uint64_t cgroup_limit(const struct oom *oom)
{
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), lowest = memory;

    if (!oom->cgroup)
        return 0;
    char *dir = xstrdup(oom->cgroup), text[64];
    do {
        procfs_read(text, sizeof text, "%s/%s", dir, oom->v1 ? "memory.limit_in_bytes" : "memory.max");
        uint64_t limit = strtoull(text, NULL, 10);
        if (limit && limit < lowest && has_met_its_limit(oom, dir))
            lowest = limit;
    } while (go_up(oom, dir));
    free(dir);
    return lowest < memory ? lowest : 0;
}

/* Containers may put /dev/null in its place. */
static int open_log(void)
{
    struct stat space, device;

    if (stat("/proc/self/ns/pid", &space) != 0 || space.st_ino != FIRST_PID_NAMESPACE ||
        stat("/dev/kmsg", &device) != 0 || device.st_rdev != makedev(1, 11))
        return -1;
    int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (log >= 0)
        lseek(log, 0, SEEK_END);
    return log;
}

struct oom *oom_new(const char *root)
{
    struct oom *oom = xcalloc(1, sizeof *oom);

    find_cgroup(oom, root);
    oom->log = *root ? -1 : open_log();
    return oom;
}

void oom_free(struct oom *oom)
{
    if (!oom)
        return;
    if (oom->log >= 0)
        close(oom->log);
    VEC_CLEAR(&oom->victims);
    free(oom->cgroup);
    free(oom);
}

static void read_log(struct oom *oom, msec_t now)
{
    char record[8192];
    uint64_t number;
    ssize_t size;

    while ((size = read(oom->log, record, sizeof record - 1)) > 0 || (size < 0 && errno == EPIPE)) {
        record[size > 0 ? size : 0] = '\0';
        if (strstr(record, ";memory: usage ") && number_after(record, ", limit ", &number)) {
            oom->logged_limit = number * 1024;
        } else if (number_after(record, ": Killed process ", &number)) {
            bool of_cgroup = strstr(record, ";Memory cgroup out of memory") != NULL;

            VEC_PUSH(&oom->victims, (struct victim){(pid_t)number, of_cgroup, oom->logged_limit, now});
            oom->logged_limit = 0;
        }
    }
}

void oom_refresh(struct oom *oom, msec_t now)
{
    uint64_t kills;

    if (now - oom->counted > COUNT_LIFE_MS)
        oom->unexplained = 0;
    if (oom->cgroup && read_kills(oom, &kills) && kills > oom->kills) {
        oom->unexplained += kills - oom->kills;
        oom->kills = kills;
        oom->counted = now;
    }
    while (oom->victims.count && now - oom->victims.items[0].seen > VICTIM_LIFE_MS)
        VEC_REMOVE(&oom->victims, 0);
    if (oom->log >= 0)
        read_log(oom, now);
}

static bool log_names(struct oom *oom, pid_t pid, uint64_t *limit)
{
    for (size_t i = 0; i < oom->victims.count; i++) {
        const struct victim *victim = &oom->victims.items[i];

        if (victim->pid != pid)
            continue;
        *limit = !victim->of_cgroup ? 0 : victim->limit ? victim->limit : cgroup_limit(oom);
        VEC_REMOVE(&oom->victims, i);
        return true;
    }
    return false;
}

bool oom_explains(struct oom *oom, pid_t pid, msec_t now, uint64_t *limit)
{
    oom_refresh(oom, now);
    if (pid && oom->log >= 0) {
        if (!log_names(oom, pid, limit))
            return false;
    } else if (oom->unexplained) {
        *limit = cgroup_limit(oom);
    } else {
        return false;
    }
    oom->unexplained -= oom->unexplained > 0;
    return true;
}
