#include "supervisor/stacks.h"

#include <ctype.h>
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/strv.h"
#include "lib/os/loop.h"
#include "lib/os/procfs.h"
#include "lib/wire/stack_format.h"
#include "supervisor/python_stack.h"
#include "supervisor/real_process.h"
#include "supervisor/stack_text.h"
#include "supervisor/symbols.h"

enum {
    MAX_GENERATIONS = 16,
    MORE_THREADS = 3, /* that take stacks beside the caller */
    SECOND_LOOK_US = 50000,
    MAX_LINES = 40,       /* of a rank's first thread */
    MAX_OTHER_LINES = 12, /* of each other thread, and of each child */
    MAX_OTHERS = 4,       /* such stacks for one rank */
    /* The head waits for 15 s. After this, the remaining ranks get only their first thread, without py-spy.
     */
    DETAIL_TIMEOUT_MS = 9000,
};

struct rank_stack {
    pid_t pid;
    struct process_family family;
    char *text;
};

/* What is taken of all the ranks of this host at one time. */
struct pass {
    struct symbols *symbols;
    msec_t detail_deadline;
    VEC(struct rank_stack) ranks;
    atomic_size_t next; /* the first of them that no thread has begun */
};

/* The threads of one process, of which the first comes first. */
struct process_stacks {
    VEC(pid_t) threads;
    struct backtrace *traces;
    char *advice;
    bool taken;
    struct error err;
};

/* Whether it has been there at both looks. */
static bool is_in_kernel(const struct process_family *family, pid_t pid)
{
    struct procfs_stat now;

    VEC_EACH (member, &family->members)
        if (member->pid == pid)
            return member->uninterruptible && procfs_stat(pid, &now) && now.uninterruptible;
    return false;
}

static bool any_in_kernel(const struct map *families)
{
    MAP_EACH (entry, families)
        VEC_EACH (member, &((const struct process_family *)entry->value)->members)
            if (member->uninterruptible)
                return true;
    return false;
}

static void process_stacks_clear(struct process_stacks *stacks)
{
    for (size_t i = 0; i < stacks->threads.count; i++)
        backtrace_clear(&stacks->traces[i]);
    VEC_CLEAR(&stacks->threads);
    free(stacks->traces);
    free(stacks->advice);
    *stacks = (struct process_stacks){0};
}

static void list_other_threads(pid_t pid, struct process_stacks *stacks)
{
    char *path = xasprintf("/proc/%d/task", pid);
    DIR *tasks = opendir(path);

    for (const struct dirent *entry; tasks && (entry = readdir(tasks));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

        if (thread && thread != pid)
            VEC_PUSH(&stacks->threads, thread);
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
static void take_process(const struct pass *pass, const struct process_family *family, pid_t pid,
                         struct process_stacks *stacks)
{
    VEC_PUSH(&stacks->threads, pid);
    if (clock_now() < pass->detail_deadline)
        list_other_threads(pid, stacks);

    const pid_t *threads = stacks->threads.items;
    size_t count = stacks->threads.count;
    stacks->traces = xcalloc(count, sizeof *stacks->traces);
    if (is_in_kernel(family, pid)) {
        explain_kernel_wait(pid, &stacks->err);
        return;
    }
    stacks->taken = backtrace_take_threads(pass->symbols, pid, threads, count, stacks->traces, &stacks->err);
    stacks->advice = python_stack_merge(pid, threads, count, stacks->traces, pass->detail_deadline);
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
static void add_others(const struct process_stacks *stacks, const char *child, struct strv *others)
{
    if (!stacks->taken && child && starts_with(stacks->err.text, "it waits"))
        strv_addf(others, "child process %s:\n" STACK_INDENT "(no stack: %s)\n", child, stacks->err.text);
    for (size_t i = child ? 0 : 1; i < stacks->threads.count; i++) {
        struct buf text = {0};

        if (!stack_is_telling(&stacks->traces[i]))
            continue;
        if (child)
            buf_printf(&text, "%schild process %s:\n", i ? "thread of " : "", child);
        else
            buf_puts(&text, "other thread:\n");
        write_frames(&stacks->traces[i], MAX_OTHER_LINES, STACK_INDENT, &text);
        strv_take(others, buf_take(&text));
    }
}

static void add_children(const struct pass *pass, const struct process_family *family, pid_t parent,
                         int depth, struct strv *others)
{
    VEC_EACH (child, &family->members) {
        struct process_stacks stacks = {0};
        char name[32];

        if (child->parent != parent || depth == MAX_GENERATIONS || clock_now() >= pass->detail_deadline ||
            !procfs_read(name, sizeof name, "/proc/%d/comm", child->pid))
            continue;
        name[strcspn(name, "\n")] = '\0';
        if (!real_process_is_wrapper(family, child->pid)) {
            take_process(pass, family, child->pid, &stacks);
            add_others(&stacks, name, others);
        }
        process_stacks_clear(&stacks);
        add_children(pass, family, child->pid, depth + 1, others);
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

static char *stack_of(const struct pass *pass, const struct process_family *family, pid_t pid)
{
    struct process_stacks stacks = {0};
    struct real_process program = {.first = pid, .follow_waits = true};
    struct strv others = {0};
    struct buf text = {0};

    real_process_find_in(&program, family);
    take_process(pass, family, program.pid, &stacks);
    if (stacks.taken)
        write_frames(stacks.traces, MAX_LINES, "", &text);
    else
        buf_printf(&text, "(no stack: %s)\n", stacks.err.text);
    add_others(&stacks, NULL, &others);
    add_children(pass, family, program.pid, 0, &others);
    write_others(&others, &text);
    if (stacks.advice)
        buf_printf(&text, STACK_ADVICE "%s\n", stacks.advice);
    process_stacks_clear(&stacks);
    strv_clear(&others);
    return buf_take(&text);
}

static bool take_next(struct pass *pass)
{
    size_t index = atomic_fetch_add(&pass->next, 1);

    if (index >= pass->ranks.count)
        return false;
    struct rank_stack *rank = &pass->ranks.items[index];
    rank->text = stack_of(pass, &rank->family, rank->pid);
    return true;
}

static void *take_rest(void *pass)
{
    while (take_next(pass))
        continue;
    return NULL;
}

/* Much of a stack's time is waiting, for the rank to stop or for py-spy, so several are taken at once. The
 * first is taken alone, so that the symbols which the ranks share are read only once. */
static void take_all(struct pass *pass)
{
    pthread_t threads[MORE_THREADS];
    size_t count = 0;

    take_next(pass);
    while (count < MORE_THREADS && pass->next + 1 < pass->ranks.count &&
           pthread_create(&threads[count], NULL, take_rest, pass) == 0)
        count++;
    take_rest(pass);
    while (count--)
        pthread_join(threads[count], NULL);
}

void stacks_take(const struct map *ranks, void (*found)(void *value, char *stack))
{
    struct pass pass = {.symbols = symbols_new(true), .detail_deadline = clock_now() + DETAIL_TIMEOUT_MS};
    struct map families = {0};

    MAP_EACH (rank, ranks)
        VEC_PUSH(&pass.ranks, (struct rank_stack){.pid = (pid_t)rank->id});
    VEC_EACH (rank, &pass.ranks)
        map_put(&families, rank->pid, &rank->family);
    procfs_each_below(&families, process_family_add);
    if (any_in_kernel(&families))
        usleep(SECOND_LOOK_US);
    take_all(&pass);
    VEC_EACH (rank, &pass.ranks) {
        found(map_get(ranks, rank->pid), rank->text);
        VEC_CLEAR(&rank->family.members);
    }
    VEC_CLEAR(&pass.ranks);
    map_clear(&families, NULL);
    symbols_release(pass.symbols);
}
