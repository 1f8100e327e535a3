#include "supervisor/stacks.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/strv.h"
#include "lib/os/loop.h"
#include "lib/os/procfs.h"
#include "lib/wire/stack_format.h"
#include "supervisor/python_stack.h"
#include "supervisor/stack_text.h"
#include "supervisor/symbols.h"

enum {
    MAX_WRAPPERS = 16,
    SECOND_LOOK_US = 50000,
    MAX_LINES = 40,       /* of a rank's first thread */
    MAX_OTHER_LINES = 12, /* of each other thread, and of each child */
    MAX_OTHERS = 4,       /* such stacks for one rank */
    /* The head waits for 15 s. After this, the remaining ranks get only their first thread, without py-spy.
     */
    DETAIL_TIMEOUT_MS = 9000,
};

/* What is taken of all the ranks of this host at one time. */
struct pass {
    struct symbols *symbols;
    msec_t detail_deadline;
};

/* The threads of one process, of which the first comes first. */
struct snapshot {
    VEC(pid_t) threads;
    struct backtrace *traces;
    char *advice;
    bool taken;
    struct error err;
};

/* A rank's live processes. */
struct rank_processes {
    VEC(struct procfs_stat) members;
};

static void add_member(void *processes, const struct procfs_stat *stat)
{
    if (!stat->ending)
        VEC_PUSH(&((struct rank_processes *)processes)->members, *stat);
}

/* Whether it has been there at both looks. */
static bool is_in_kernel(const struct rank_processes *processes, pid_t pid)
{
    struct procfs_stat now;

    VEC_EACH (member, &processes->members)
        if (member->pid == pid)
            return member->uninterruptible && procfs_stat(pid, &now) && now.uninterruptible;
    return false;
}

static bool any_in_kernel(const struct map *families)
{
    MAP_EACH (entry, families)
        VEC_EACH (member, &((const struct rank_processes *)entry->value)->members)
            if (member->uninterruptible)
                return true;
    return false;
}

static bool uses_mpi(const struct rank_processes *processes, pid_t pid)
{
    char *path = xasprintf("/proc/%d/maps", pid), *line = NULL;
    FILE *maps =
        is_in_kernel(processes, pid) ? NULL : fopen(path, "re"); /* it may hold the lock on that file */
    size_t capacity = 0;
    bool found = false;

    while (maps && !found && getline(&line, &capacity, maps) > 0)
        found = strstr(line, "/libmpi");
    if (maps)
        fclose(maps);
    free(line);
    free(path);
    return found;
}

static pid_t find_mpi_descendant(const struct rank_processes *processes, pid_t pid, int depth)
{
    VEC_EACH (child, &processes->members) {
        if (child->parent != pid || depth == MAX_WRAPPERS)
            continue;

        pid_t found = uses_mpi(processes, child->pid) ? child->pid
                                                      : find_mpi_descendant(processes, child->pid, depth + 1);
        if (found)
            return found;
    }
    return 0;
}

static pid_t first_child(const struct rank_processes *processes, pid_t pid)
{
    VEC_EACH (child, &processes->members)
        if (child->parent == pid)
            return child->pid;
    return 0;
}

static bool waits_for_child(const struct backtrace *trace)
{
    static const char *const calls[] = {"wait4", "wait3", "waitpid", "waitid", "sigsuspend"};

    VEC_EACH (frame, &trace->frames)
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            if (stack_frame_is(frame, calls[i]))
                return true;
    return false;
}

static void snapshot_clear(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->threads.count; i++)
        backtrace_clear(&snapshot->traces[i]);
    VEC_CLEAR(&snapshot->threads);
    free(snapshot->traces);
    free(snapshot->advice);
    *snapshot = (struct snapshot){0};
}

static void list_other_threads(pid_t pid, struct snapshot *snapshot)
{
    char *path = xasprintf("/proc/%d/task", pid);
    DIR *tasks = opendir(path);

    for (const struct dirent *entry; tasks && (entry = readdir(tasks));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

        if (thread && thread != pid)
            VEC_PUSH(&snapshot->threads, thread);
    }
    if (tasks)
        closedir(tasks);
    free(path);
}

static void explain_kernel_wait(pid_t pid, struct error *err)
{
    char place[128];

    if (procfs_read(place, sizeof place, "/proc/%d/wchan", pid) && !isdigit((unsigned char)*place))
        error_set(err, "it waits in the kernel, in %s", place);
    else
        error_set(err, "it waits in the kernel");
}

/* A process in the kernel cannot be stopped, and waiting for each of many would take long. */
static void snapshot_take(const struct pass *pass, const struct rank_processes *processes, pid_t pid,
                          struct snapshot *snapshot)
{
    VEC_PUSH(&snapshot->threads, pid);
    if (clock_now() < pass->detail_deadline)
        list_other_threads(pid, snapshot);

    const pid_t *threads = snapshot->threads.items;
    size_t count = snapshot->threads.count;
    snapshot->traces = xcalloc(count, sizeof *snapshot->traces);
    if (is_in_kernel(processes, pid)) {
        explain_kernel_wait(pid, &snapshot->err);
        return;
    }
    snapshot->taken =
        backtrace_take_threads(pass->symbols, pid, threads, count, snapshot->traces, &snapshot->err);
    snapshot->advice = python_stack_merge(pid, threads, count, snapshot->traces, pass->detail_deadline);
}

static void write_frames(const struct backtrace *trace, size_t most, const char *indent, struct buf *text)
{
    struct strv lines = {0};

    stack_lines(trace, 0, most, &lines);
    for (size_t i = 0; i < lines.count; i++)
        buf_printf(text, "%s%s\n", indent, lines.items[i]);
    strv_clear(&lines);
}

/* `child` is the name of the process, or NULL for the rank's program, whose first thread is written apart.
 * Threads that have no frame of the user's are a library's idle workers, and are left out. */
static void add_others(const struct snapshot *snapshot, const char *child, struct strv *others)
{
    if (!snapshot->taken && child && starts_with(snapshot->err.text, "it waits"))
        strv_addf(others, "child process %s:\n" STACK_INDENT "(no stack: %s)\n", child, snapshot->err.text);
    for (size_t i = child ? 0 : 1; i < snapshot->threads.count; i++) {
        struct buf text = {0};

        if (!stack_is_telling(&snapshot->traces[i]))
            continue;
        if (child)
            buf_printf(&text, "%schild process %s:\n", i ? "thread of " : "", child);
        else
            buf_puts(&text, "other thread:\n");
        write_frames(&snapshot->traces[i], MAX_OTHER_LINES, STACK_INDENT, &text);
        strv_take(others, buf_take(&text));
    }
}

static void add_children(const struct pass *pass, const struct rank_processes *processes, pid_t parent,
                         int depth, struct strv *others)
{
    VEC_EACH (child, &processes->members) {
        struct snapshot snapshot = {0};
        char name[32];

        if (child->parent != parent || depth == MAX_WRAPPERS || clock_now() >= pass->detail_deadline ||
            !procfs_read(name, sizeof name, "/proc/%d/comm", child->pid))
            continue;
        name[strcspn(name, "\n")] = '\0';
        snapshot_take(pass, processes, child->pid, &snapshot);
        if (!waits_for_child(snapshot.traces) || !first_child(processes, child->pid)) /* no wrapper */
            add_others(&snapshot, name, others);
        snapshot_clear(&snapshot);
        add_children(pass, processes, child->pid, depth + 1, others);
    }
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Sorted, and equal ones once, so that ranks in the same state give the same text. */
static void write_others(struct strv *others, struct buf *text)
{
    size_t written = 0;

    if (others->count)
        qsort(others->items, others->count, sizeof *others->items, by_text);
    for (size_t i = 0, same; i < others->count; i += same) {
        const char *stack = others->items[i], *frames = strchr(stack, '\n');

        if (written++ == MAX_OTHERS) {
            buf_printf(text, "and %zu more in other places\n", others->count - i);
            return;
        }
        for (same = 1; i + same < others->count && strcmp(others->items[i + same], stack) == 0;)
            same++;
        if (same > 1)
            buf_printf(text, "%.*s (%zu alike):%s", (int)(frames - stack) - 1, stack, same, frames);
        else
            buf_puts(text, stack);
    }
}

/* Takes the program's, which may lie under wrappers, and returns its process id. */
static pid_t snapshot_program(const struct pass *pass, const struct rank_processes *processes, pid_t pid,
                              struct snapshot *snapshot)
{
    pid_t with_mpi = uses_mpi(processes, pid) ? pid : find_mpi_descendant(processes, pid, 0),
          next = with_mpi ? with_mpi : pid;

    for (int depth = 0; next && depth < MAX_WRAPPERS; depth++) {
        pid = next;
        snapshot_clear(snapshot);
        snapshot_take(pass, processes, pid, snapshot);
        next = !with_mpi && waits_for_child(snapshot->traces) ? first_child(processes, pid) : 0;
    }
    return pid;
}

static char *stack_of(const struct pass *pass, const struct rank_processes *processes, pid_t pid)
{
    struct snapshot snapshot = {0};
    pid_t program = snapshot_program(pass, processes, pid, &snapshot);
    struct strv others = {0};
    struct buf text = {0};

    if (snapshot.taken)
        write_frames(snapshot.traces, MAX_LINES, "", &text);
    else
        buf_printf(&text, "(no stack: %s)\n", snapshot.err.text);
    add_others(&snapshot, NULL, &others);
    add_children(pass, processes, program, 0, &others);
    write_others(&others, &text);
    if (snapshot.advice)
        buf_printf(&text, STACK_ADVICE "%s\n", snapshot.advice);
    snapshot_clear(&snapshot);
    strv_clear(&others);
    return buf_take(&text);
}

void stacks_take(const struct map *ranks, void (*found)(void *value, char *stack))
{
    struct pass pass = {symbols_new(true), clock_now() + DETAIL_TIMEOUT_MS};
    struct map families = {0};

    MAP_EACH (rank, ranks)
        map_put(&families, rank->id, xcalloc(1, sizeof(struct rank_processes)));
    procfs_each_below(&families, add_member);
    if (any_in_kernel(&families))
        usleep(SECOND_LOOK_US);
    MAP_EACH (rank, ranks) {
        struct rank_processes *processes = map_get(&families, rank->id);

        found(rank->value, stack_of(&pass, processes, (pid_t)rank->id));
        VEC_CLEAR(&processes->members);
    }
    map_clear(&families, free);
    symbols_release(pass.symbols);
}
