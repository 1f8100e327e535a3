#include "supervisor/real_process.h"

#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/strv.h"
#include "lib/os/file_lines.h"

enum {
    MAX_WRAPPERS = 16
};

void process_family_add(void *family, const struct procfs_stat *stat)
{
    if (!stat->ending)
        VEC_PUSH(&((struct process_family *)family)->members, *stat);
}

/* A process that waits in the kernel may hold the lock on its list of mappings, and is not asked. */
static bool has_parallel_library(pid_t pid)
{
    struct procfs_stat stat;
    bool found = false;

    if (!procfs_stat(pid, &stat) || stat.uninterruptible)
        return false;
    struct file_lines maps = file_lines_open('\n', "/proc/%d/maps", pid);

    while (!found && file_lines_next(&maps))
        found =
            strstr(maps.line, "/libmpi") || strstr(maps.line, "/libpmi") || strstr(maps.line, "/libtorch");
    file_lines_close(&maps);
    return found;
}

/* 0 if that many generations below the rank's first process there is none. */
static pid_t parallel_process_at(const struct process_family *family, pid_t pid, int depth)
{
    pid_t found = 0;

    if (depth == 0)
        return has_parallel_library(pid) ? pid : 0;
    VEC_EACH (child, &family->members)
        if (!found && child->parent == pid)
            found = parallel_process_at(family, child->pid, depth - 1);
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
    return starts_with(text, "do_wait") || strstr(text, "sigsuspend"); /* but not futex_do_wait */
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

bool real_process_is_wrapper(const struct process_family *family, pid_t pid)
{
    return busiest_child(family, pid) && waits_for_child(pid);
}

void real_process_find_in(struct real_process *rank, const struct process_family *family)
{
    rank->pid = 0;
    for (int depth = 0; depth <= MAX_WRAPPERS && !rank->pid; depth++)
        rank->pid = parallel_process_at(family, rank->first, depth);
    rank->communicates = rank->pid != 0;
    if (rank->communicates)
        return;
    rank->pid = rank->first;
    for (int depth = 0;
         depth < MAX_WRAPPERS && rank->follow_waits && real_process_is_wrapper(family, rank->pid); depth++)
        rank->pid = busiest_child(family, rank->pid);
    rank->doubtful = !rank->follow_waits && busiest_child(family, rank->pid);
}

void real_processes_find(struct real_process *ranks, size_t count)
{
    struct map families = {0};

    for (struct real_process *rank = ranks; rank < ranks + count; rank++) {
        rank->pid = rank->first;
        rank->communicates = has_parallel_library(rank->first);
        if (!rank->communicates) /* to find its family takes reading all of /proc */
            map_put(&families, rank->first, xcalloc(1, sizeof(struct process_family)));
    }
    if (families.count)
        procfs_each_below(&families, process_family_add);
    for (struct real_process *rank = ranks; rank < ranks + count; rank++) {
        struct process_family *family = map_get(&families, rank->first);

        if (family) {
            real_process_find_in(rank, family);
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
