#include "supervisor/python_stack.h"

#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/strv.h"
#include "lib/os/loop.h"
#include "lib/os/procfs.h"

enum {
    PY_SPY_TIMEOUT_MS = 3000,
    PY_SPY_TRIES = 3, /* a stack may change while it is being read */
    READ_SIZE = 16 << 10,
};

static const struct frame_info *find_evaluator(const struct backtrace *trace)
{
    VEC_EACH (frame, &trace->frames)
        if (frame->function &&
            (starts_with(frame->function, "_PyEval_") || starts_with(frame->function, "PyEval_Eval")))
            return frame;
    return NULL;
}

/* In a virtual environment, the interpreter's name is a link that leads out of it, so both ends count. */
static char *find_py_spy(pid_t pid)
{
    char *link = xasprintf("/proc/%d/exe", pid), *found = NULL, called[PATH_MAX], real[PATH_MAX] = "";
    struct strv dirs = {0};

    if (procfs_read(called, sizeof called, "/proc/%d/cmdline", pid) && strchr(called, '/')) {
        *strrchr(called, '/') = '\0';
        if (*called == '/')
            strv_add(&dirs, called);
        else
            strv_addf(&dirs, "/proc/%d/cwd/%s", pid, called);
    }
    if (readlink(link, real, sizeof real - 1) > 0)
        strv_take(&dirs, xstrndup(real, basename(real) - real));
    char *its_path = procfs_getenv(pid, "PATH");
    strv_split(&dirs, its_path ? its_path : "", ":");
    free(its_path);
    strv_split(&dirs, getenv("PATH") ? getenv("PATH") : "", ":");
    for (size_t i = 0; !found && i < dirs.count; i++) {
        char *path = xasprintf("%s/py-spy", dirs.items[i]);

        if (*dirs.items[i] == '/' && access(path, X_OK) == 0)
            found = path;
        else
            free(path);
    }
    strv_clear(&dirs);
    free(link);
    return found;
}

static bool read_to_end(int fd, struct buf *text, msec_t deadline)
{
    for (msec_t left; (left = deadline - clock_now()) > 0;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left) <= 0)
            continue;
        ssize_t size = read(fd, buf_reserve(text, READ_SIZE), READ_SIZE);
        buf_commit(text, size > 0 ? size : 0);
        if (size <= 0)
            return true;
    }
    return false;
}

/* Gives what py-spy has printed, on either stream. */
static bool run_py_spy(char *program, pid_t pid, struct buf *text, msec_t deadline)
{
    posix_spawn_file_actions_t actions;
    char number[16];
    int ends[2];
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    snprintf(number, sizeof number, "%d", pid);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    /* Without --nonblocking it stops all threads, which cuts their system calls short. */
    char *argv[] = {program, "dump", "--json", "--nonblocking", "--pid", number, NULL};
    bool started = posix_spawn(&child, program, &actions, NULL, argv, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    bool ended = started && read_to_end(ends[0], text, deadline);
    if (started && !ended)
        kill(child, SIGKILL);
    if (started)
        waitpid(child, NULL, ended ? 0 : WNOHANG); /* unless the process's reaper is first */
    close(ends[0]);
    return ended;
}

/* Returns py-spy's list of threads, or sets `advice`. */
static json_t *ask_py_spy(pid_t pid, msec_t deadline, char **advice)
{
    char *program = find_py_spy(pid);
    msec_t limit = msec_min(deadline, clock_now() + PY_SPY_TIMEOUT_MS);
    struct buf text = {0};
    json_t *dump = NULL;
    bool answered = true;

    for (int tries = 0; program && answered && !dump && tries < PY_SPY_TRIES; tries++) {
        buf_clear(&text);
        answered = clock_now() < limit && run_py_spy(program, pid, &text, limit);
        dump = answered ? json_loads(buf_text(&text), JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    }
    if (!program)
        *advice = xstrdup("to see Python's lines, install py-spy beside the interpreter: pip install py-spy");
    else if (!answered)
        *advice = xstrdup("py-spy has not answered in time");
    else if (!dump)
        *advice = xasprintf("py-spy has failed: %.*s", (int)strcspn(buf_text(&text), "\n"), buf_text(&text));
    buf_clear(&text);
    free(program);
    return dump;
}

/* Before Python 3.11, py-spy may not know a thread's id. */
static const json_t *frames_of_thread(const json_t *dump, pid_t id, bool is_first)
{
    const json_t *thread;
    size_t i;

    json_array_foreach (dump, i, thread) {
        json_int_t known = json_integer_value(json_object_get(thread, "os_thread_id"));
        const char *name = json_string_value(json_object_get(thread, "thread_name"));

        if (known ? known == id : is_first && name && strcmp(name, "MainThread") == 0)
            return json_object_get(thread, "frames");
    }
    return NULL;
}

static bool is_in_package(const char *path)
{
    return strstr(path, "/site-packages/") || strstr(path, "/dist-packages/");
}

static bool is_standard(const char *path)
{
    return starts_with(path, "<frozen") ||
           (!is_in_package(path) && (strstr(path, "/lib/python") || strstr(path, "/lib64/python")));
}

/* A package's frames count as runtime only above a wait in the standard library. That is how its idle threads
 * and workers look, while an installed program may well be stuck in its own code. */
static void add_python_frames(const json_t *frames, struct backtrace *trace)
{
    const json_t *frame;
    bool waits = false;
    size_t i;

    json_array_foreach (frames, i, frame) {
        const char *name, *path;
        int number;

        if (json_unpack((json_t *)frame, "{ss ss si}", "name", &name, "filename", &path, "line", &number) !=
            0)
            continue;
        if (is_standard(path) && starts_with(name, "_bootstrap"))
            break; /* the start of a thread, or of a forked process that still has its parent's frames */
        waits |= i == 0 && is_standard(path);
        char *line = xasprintf("%s:%d", basename(path), number);
        backtrace_add(trace, &(struct frame_info){
                                 .function = (char *)name,
                                 .file = "",
                                 .line = line,
                                 .runtime = is_standard(path) || (waits && is_in_package(path)),
                             });
        free(line);
    }
}

static void merge(struct backtrace *trace, const json_t *frames)
{
    const struct frame_info *evaluator = find_evaluator(trace);
    struct backtrace merged = {0};

    if (!evaluator)
        return;
    for (const struct frame_info *frame = trace->frames.items; frame < evaluator; frame++)
        if (strcmp(frame->file, evaluator->file) != 0 &&
            !(frame->runtime && strstr(frame->file, ".cpython-")))
            backtrace_add(&merged, frame);
    if (json_array_size(frames))
        add_python_frames(frames, &merged);
    else
        backtrace_add(&merged,
                      &(struct frame_info){.function = "(Python code)", .file = "", .runtime = true});
    backtrace_clear(trace);
    *trace = merged;
}

char *python_stack_merge(pid_t pid, const pid_t *threads, size_t count, struct backtrace *traces,
                         msec_t deadline)
{
    bool is_python = false;
    char *advice = NULL;

    for (size_t i = 0; i < count; i++)
        is_python |= find_evaluator(&traces[i]) != NULL;
    if (!is_python)
        return NULL;
    json_t *dump = ask_py_spy(pid, deadline, &advice);
    for (size_t i = 0; i < count; i++)
        merge(&traces[i], frames_of_thread(dump, threads[i], threads[i] == pid));
    json_decref(dump);
    return advice;
}
