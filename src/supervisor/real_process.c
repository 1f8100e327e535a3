#include "supervisor/real_process.h"

#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/base/vec.h"
#include "lib/os/procfs.h"

enum {
    MAX_WRAPPERS = 16
};

/* A rank's live processes. */
struct process_family {
    VEC(struct procfs_stat) members;
};

static void add_member(void *family, const struct procfs_stat *stat)
{
    if (!stat->ending)
        VEC_PUSH(&((struct process_family *)family)->members, *stat);
}

static bool has_mpi_library(pid_t pid)
{
    char *path = xasprintf("/proc/%d/maps", pid), *line = NULL;
    FILE *maps = fopen(path, "re");
    size_t capacity = 0;
    bool found = false;

    while (maps && !found && getline(&line, &capacity, maps) > 0)
        found = strstr(line, "/libmpi") || strstr(line, "/libpmi");
    if (maps)
        fclose(maps);
    free(line);
    free(path);
    return found;
}

/* 0 if that many generations below the rank's first process there is none. */
static pid_t mpi_process_at(const struct process_family *family, pid_t pid, int depth)
{
    pid_t found = 0;

    if (depth == 0)
        return has_mpi_library(pid) ? pid : 0;
    VEC_EACH (child, &family->members)
        if (!found && child->parent == pid)
            found = mpi_process_at(family, child->pid, depth - 1);
    return found;
}

/* Either file may be withheld, or tell nothing. */
static bool waits_for_child(pid_t pid)
{
    char text[64];
    long call = procfs_read(text, sizeof text, "/proc/%d/syscall", pid) ? strtol(text, NULL, 10) : 0;

    if (call == SYS_wait4 || call == SYS_waitid || call == SYS_rt_sigsuspend)
        return true;
    procfs_read(text, sizeof text, "/proc/%d/wchan", pid);
    return strstr(text, "do_wait") || strstr(text, "sigsuspend");
}

struct subtree_load {
    uint64_t cpu_ms, rss_kb;
};

static void add_load(const struct process_family *family, const struct procfs_stat *process, int depth,
                     struct subtree_load *load)
{
    load->cpu_ms += process->cpu_ms;
    load->rss_kb += process->rss_kb;
    VEC_EACH (child, &family->members)
        if (child->parent == process->pid && depth < MAX_WRAPPERS)
            add_load(family, child, depth + 1, load);
}

/* A program does more than the tee or the monitor beside it. 0 if there is no child. */
static pid_t busiest_child(const struct process_family *family, pid_t pid)
{
    struct subtree_load most = {0};
    pid_t busiest = 0;

    VEC_EACH (child, &family->members) {
        struct subtree_load load = {0};

        if (child->parent != pid)
            continue;
        add_load(family, child, 0, &load);
        if (!busiest ||
            (load.cpu_ms != most.cpu_ms ? load.cpu_ms > most.cpu_ms : load.rss_kb > most.rss_kb)) {
            busiest = child->pid;
            most = load;
        }
    }
    return busiest;
}

static void search_family(struct real_process *rank, const struct process_family *family)
{
    for (int depth = 1; depth <= MAX_WRAPPERS; depth++)
        if ((rank->pid = mpi_process_at(family, rank->first, depth)))
            return;
    rank->pid = rank->first;
    for (int depth = 0; depth < MAX_WRAPPERS && rank->follow_waits; depth++)
        if (busiest_child(family, rank->pid) && waits_for_child(rank->pid))
            rank->pid = busiest_child(family, rank->pid);
    rank->doubtful = !rank->follow_waits && busiest_child(family, rank->pid);
}

void real_processes_find(struct real_process *ranks, size_t count)
{
    struct map families = {0};

    for (struct real_process *rank = ranks; rank < ranks + count; rank++) {
        rank->pid = rank->first;
        if (!has_mpi_library(rank->first))
            map_put(&families, rank->first, xcalloc(1, sizeof(struct process_family)));
    }
    if (families.count)
        procfs_each_below(&families, add_member);
    for (struct real_process *rank = ranks; rank < ranks + count; rank++) {
        struct process_family *family = map_get(&families, rank->first);

        if (family) {
            search_family(rank, family);
            VEC_CLEAR(&family->members);
        }
    }
    map_clear(&families, free);
}

char *real_process_executable(pid_t pid)
{
    char *link = xasprintf("/proc/%d/exe", pid), path[PATH_MAX];
    ssize_t size = readlink(link, path, sizeof path);

    free(link);
    return xstrndup(path, size > 0 ? size : 0);
}
