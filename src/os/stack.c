#include "os/stack.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/strv.h"
#include "os/backtrace.h"

enum {
    MAX_WRAPPERS = 16,
    KERNEL_LOOKS = 5,
    KERNEL_LOOK_US = 10000,
};

/* The text of one of a process's files in /proc, or "". The caller frees it. */
static char *read_proc(pid_t pid, const char *name)
{
    char *path = xasprintf("/proc/%d/%s", pid, name), *text = NULL;
    FILE *file = fopen(path, "re");
    size_t capacity = 0;

    free(path);
    if (!file)
        return xstrdup("");
    if (getdelim(&text, &capacity, '\0', file) < 0) {
        free(text);
        text = xstrdup("");
    }
    fclose(file);
    return text;
}

struct process {
    pid_t pid, parent;
    char state; /* as in proc(5); 0 if it is gone */
};

static struct process read_process(pid_t pid)
{
    char *stat = read_proc(pid, "stat"), *fields = strrchr(stat, ')');
    struct process process = {.pid = pid};

    if (fields && strlen(fields) > 3) {
        process.state = fields[2];
        process.parent = strtol(fields + 3, NULL, 10);
    }
    free(stat);
    return process;
}

/* The live processes of one session. */
struct family {
    VEC(struct process) members;
};

static void read_family(pid_t pid, struct family *family)
{
    DIR *proc = opendir("/proc");
    pid_t session = getsid(pid);

    if (!proc)
        return;
    for (struct dirent *entry; (entry = readdir(proc));) {
        pid_t other = strtol(entry->d_name, NULL, 10);
        struct process process =
            other > 0 && getsid(other) == session ? read_process(other) : (struct process){0};

        if (process.state && process.state != 'Z')
            VEC_PUSH(&family->members, process);
    }
    closedir(proc);
}

static bool uses_mpi(pid_t pid)
{
    char *maps = read_proc(pid, "maps");
    bool found = strstr(maps, "/libmpi");

    free(maps);
    return found;
}

static pid_t find_mpi_descendant(const struct family *family, pid_t pid, int depth)
{
    VEC_EACH (child, &family->members) {
        if (child->parent != pid || depth == MAX_WRAPPERS)
            continue;

        pid_t found = uses_mpi(child->pid) ? child->pid : find_mpi_descendant(family, child->pid, depth + 1);
        if (found)
            return found;
    }
    return 0;
}

static pid_t first_child(const struct family *family, pid_t pid)
{
    VEC_EACH (child, &family->members)
        if (child->parent == pid)
            return child->pid;
    return 0;
}

static bool is_named(const struct frame_info *frame, const char *name)
{
    return frame->function && strcmp(frame->function + strspn(frame->function, "_"), name) == 0;
}

static bool waits_for_child(const struct backtrace *trace)
{
    static const char *const calls[] = {"wait4", "wait3", "waitpid", "waitid", "sigsuspend"};

    VEC_EACH (frame, &trace->frames)
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            if (is_named(frame, calls[i]))
                return true;
    return false;
}

/* The name under which the MPI standard knows a function, or NULL. */
static const char *mpi_name(const struct frame_info *frame)
{
    const char *name = frame->function ? frame->function + (*frame->function == 'P') : "";

    return starts_with(name, "MPI_") || starts_with(name, "MPIX_") ? name : NULL;
}

/* Inside an MPI call, ranks spin through many functions: only the call tells where they are. A call that
 * ends in a jump leaves no frame, and then the library's outermost one stands for it. */
static size_t innermost_telling_frame(const struct backtrace *trace)
{
    for (size_t i = trace->frames.count; i-- > 0;)
        if (mpi_name(&trace->frames.items[i]))
            return i;
    for (size_t i = trace->frames.count; i-- > 0;)
        if (starts_with(trace->frames.items[i].file, "libmpi"))
            return i;
    return 0;
}

static char *write_stack(const struct backtrace *trace)
{
    size_t first = innermost_telling_frame(trace);
    struct buf text = {0};

    for (size_t i = first; i < trace->frames.count; i++) {
        const struct frame_info *frame = &trace->frames.items[i];

        if (is_named(frame, "libc_start_main"))
            break;
        if (mpi_name(frame))
            buf_printf(&text, "%s\n", mpi_name(frame));
        else if (frame->function)
            buf_printf(&text, "%s\n", frame->function);
        else if (i == first || !*frame->file) /* the address would differ from moment to moment */
            buf_printf(&text, "%s\n", *frame->file ? frame->file : "??");
        else
            buf_printf(&text, "%s+%#zx\n", frame->file, frame->offset);
        if (is_named(frame, "main"))
            break;
    }
    return buf_take(&text);
}

/* Such a process cannot be stopped, and waiting for each of many would take long. */
static bool is_reachable(pid_t pid, struct error *err)
{
    for (int look = 0; look < KERNEL_LOOKS; look++) {
        if (read_process(pid).state != 'D')
            return true;
        usleep(KERNEL_LOOK_US);
    }

    char *place = read_proc(pid, "wchan");
    error_set(err, "it waits in the kernel, in %s",
              isalpha((unsigned char)*place) || *place == '_' ? place : "a call that cannot be interrupted");
    free(place);
    return false;
}

char *stack_of(pid_t pid)
{
    struct family family = {0};
    struct backtrace trace = {0};
    struct error err;

    if (!is_reachable(pid, &err)) /* even its list of libraries may be locked */
        return xasprintf("(no stack: %s)\n", err.text);
    if (!uses_mpi(pid))
        read_family(pid, &family);

    pid_t program = find_mpi_descendant(&family, pid, 0), next = program ? program : pid;
    bool taken = false;
    for (int depth = 0; next && depth < MAX_WRAPPERS; depth++) {
        backtrace_clear(&trace);
        taken = is_reachable(next, &err) && backtrace_take(next, &trace, &err);
        next = !program && waits_for_child(&trace) ? first_child(&family, next) : 0;
    }

    char *text = taken ? write_stack(&trace) : xasprintf("(no stack: %s)\n", err.text);
    backtrace_clear(&trace);
    VEC_CLEAR(&family.members);
    return text;
}
