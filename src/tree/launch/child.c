#include "tree/launch/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/base/strv.h"
#include "lib/base/words.h"
#include "lib/os/descriptors.h"
#include "lib/os/loop.h"
#include "lib/os/procfs.h"
#include "lib/os/session.h"

enum {
    LONGEST_LINE = 4096,
    KEPT_LINES = 8,
    NODE_CLEANUP_MS = 500,
    NODE_CLEANUP_POLL_US = 2000,
    LAST_READS = 64, /* a grandchild may hold the pipe and go on writing */
};

struct line_reader {
    struct event *readable; /* NULL if it is not read */
    struct buf line;
};

struct child {
    struct reaper *reaper;
    const struct child_ops *ops;
    void *ctx;
    pid_t pid; /* 0 once it is reaped */
    int status;
    enum child_fate fate;
    struct line_reader errors, output;
    struct strv words;
    bool calling, freed, cleaning, awaits_heirs;
};

static void finish_line(struct child *child, struct line_reader *source)
{
    char *line = buf_take(&source->line);

    line[strcspn(line, "\r")] = '\0';
    if (!line[0] || child->freed || child->ops->line(child->ctx, line)) {
        free(line);
        return;
    }
    if (child->words.count == KEPT_LINES)
        strv_remove(&child->words, 0);
    strv_take(&child->words, line);
}

static void source_clear(struct line_reader *source)
{
    if (source->readable)
        event_free(source->readable);
    source->readable = NULL;
    buf_clear(&source->line);
}

/* As read(2) on the socket, but stops short of a NUL. */
static ssize_t read_text(struct child *child, char bytes[LONGEST_LINE])
{
    ssize_t got = recv(event_get_fd(child->output.readable), bytes, LONGEST_LINE, MSG_PEEK | MSG_DONTWAIT);

    if (got <= 0)
        return got;
    if (bytes[0] || !child->ops->binary(child->ctx))
        return read(event_get_fd(child->output.readable), bytes, 1 + strnlen(bytes + 1, got - 1));
    source_clear(&child->output);
    return 0;
}

/* False once there is nothing to read. */
static bool read_lines(struct child *child, struct line_reader *source)
{
    char bytes[LONGEST_LINE];

    if (child->freed || !source->readable)
        return false;
    ssize_t got = source == &child->output ? read_text(child, bytes)
                                           : read(event_get_fd(source->readable), bytes, sizeof bytes);
    if (source->readable && (got == 0 || (got < 0 && errno != EAGAIN)))
        event_del(source->readable);
    for (ssize_t i = 0; i < got && !child->freed; i++) {
        if (bytes[i] == '\n')
            finish_line(child, source);
        else if (source->line.size < LONGEST_LINE)
            buf_add(&source->line, bytes + i, 1);
    }
    return got > 0;
}

static void read_last_lines(struct child *child, struct line_reader *source)
{
    for (int i = 0; i < LAST_READS && read_lines(child, source);)
        i++;
    finish_line(child, source);
}

static void leave_callback(struct child *child)
{
    child->calling = false;
    if (child->freed)
        child_free(child);
}

static void tell_end(struct child *child)
{
    child->awaits_heirs = false;
    read_last_lines(child, &child->output);
    read_last_lines(child, &child->errors);
    if (!child->freed)
        child->ops->ended(child->ctx, child->status);
}

static bool has_open_errors(const struct child *child)
{
    return event_pending(child->errors.readable, EV_READ, NULL);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct child *child = arg;

    child->calling = true;
    read_lines(child, fd == event_get_fd(child->errors.readable) ? &child->errors : &child->output);
    if (child->awaits_heirs && !has_open_errors(child))
        tell_end(child);
    leave_callback(child);
}

static void on_end(void *ctx, pid_t pid, int status, const struct rusage *usage)
{
    struct child *child = ctx;

    child->pid = 0;
    child->status = status;
    child->calling = true;
    tell_end(child);
    leave_callback(child);
}

bool child_is_running(const struct child *child)
{
    return child->pid || child->awaits_heirs;
}

bool child_await_heirs(struct child *child)
{
    child->awaits_heirs = has_open_errors(child);
    return child->awaits_heirs;
}

static void restore_signals(void)
{
    sigset_t none;

    signal(SIGPIPE, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* A signal to the parent's process group may have come since the fork, and is the parent's to act on. */
static void leave_session(void)
{
    sigset_t all;

    session_leave();
    sigfillset(&all);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue;
}

static _Noreturn void become(const struct child_spec *spec, int errors, pid_t parent, void *ctx)
{
    int null = open("/dev/null", O_RDWR);
    int out = spec->out == CHILD_LINES ? errors : spec->out == CHILD_NULL ? null : spec->out;

    dup2(spec->in == CHILD_NULL ? null : spec->in, STDIN_FILENO);
    dup2(spec->run ? null : out, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    leave_session();
    if (spec->run) {
        dup2(out, 3);
        close_from(4);
        exit(spec->run(ctx));
    }
    close_from(3);
    if (spec->fate == CHILD_BOUND && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        _exit(STATUS_TUTTI);
    restore_signals();
    execvpe(spec->argv[0], spec->argv, spec->env ? spec->env : environ);
    dprintf(STDERR_FILENO, "cannot run '%s': %s\n", spec->argv[0], strerror(errno));
    _exit(STATUS_TUTTI);
}

struct child *child_new(struct event_base *loop, struct reaper *reaper, const struct child_spec *spec,
                        const struct child_ops *ops, void *ctx, struct error *err)
{
    pid_t parent = getpid(), pid;
    int errors[2];

    if (pipe2(errors, O_CLOEXEC) < 0) {
        error_set(err, "cannot make a pipe: %s", strerror(errno));
        error_hint(err, "raise the limit on open files (ulimit -n)");
        return NULL;
    }
    if (spec->run)
        fflush(NULL);
    if ((pid = fork()) == 0)
        become(spec, errors[1], parent, ctx);
    if (pid < 0) {
        error_set(err, "cannot start a process: %s", strerror(errno));
        error_hint(err, "raise the limit on processes (ulimit -u)");
    }
    close(errors[1]);
    if (pid < 0) {
        close(errors[0]);
        return NULL;
    }
    struct child *child = xmalloc(sizeof *child);
    *child = (struct child){.reaper = reaper,
                            .ops = ops,
                            .ctx = ctx,
                            .pid = pid,
                            .fate = spec->fate,
                            .errors.readable =
                                event_new(loop, errors[0], EV_READ | EV_PERSIST, on_readable, child)};
    evutil_make_socket_nonblocking(errors[0]);
    event_add(child->errors.readable, NULL);
    reaper_watch(reaper, pid, on_end, child);
    return child;
}

void child_listen(struct child *child, int fd)
{
    child->output.readable =
        event_new(event_get_base(child->errors.readable), fd, EV_READ | EV_PERSIST, on_readable, child);
    event_add(child->output.readable, NULL);
}

static void kill_if_below(void *ctx, const struct procfs_stat *stat)
{
    struct child *child = ctx;

    if (stat->parent == child->pid && stat->session == getsid(child->pid) && stat->group == stat->pid &&
        kill(stat->pid, SIGKILL) == 0)
        child->cleaning = true;
}

/* Kills the supervisors, whereupon the node cleans up after them and exits. A node without any is killed. */
static void end_node(struct child *child)
{
    struct map roots = {0};

    map_put(&roots, child->pid, child);
    procfs_each_below(&roots, kill_if_below);
    map_clear(&roots, NULL);
    kill(child->pid, child->cleaning ? SIGCONT : SIGKILL);
    child->cleaning = true;
    for (msec_t until = clock_now() + NODE_CLEANUP_MS; child->cleaning && clock_now() < until;
         usleep(NODE_CLEANUP_POLL_US))
        child->cleaning = waitpid(child->pid, NULL, WNOHANG) == 0;
}

static void dispose_of_process(struct child *child)
{
    reaper_forget(child->reaper, child->pid);
    if (child->fate == CHILD_NODE) {
        end_node(child);
    } else {
        kill(child->pid, SIGKILL);
        if (child->fate == CHILD_BOUND)
            kill(-child->pid, SIGKILL);
        waitpid(child->pid, NULL, 0);
    }
    child->pid = 0;
}

void child_free(struct child *child)
{
    if (!child)
        return;
    child->freed = true;
    source_clear(&child->output);
    if (child->pid)
        dispose_of_process(child);
    if (child->calling)
        return;
    int errors = event_get_fd(child->errors.readable);
    source_clear(&child->errors);
    close(errors);
    strv_clear(&child->words);
    free(child);
}

void child_clear_last_words(struct child *child)
{
    strv_clear(&child->words);
}

char *child_last_words(const struct child *child, size_t count)
{
    if (!child->words.count)
        return xstrdup("");
    if (count > child->words.count)
        count = child->words.count;
    return strv_join(child->words.items + child->words.count - count, count, "; ");
}

char *child_describe_end(int status)
{
    if (WIFSIGNALED(status))
        return xasprintf("was killed by %s", words_signal(WTERMSIG(status)).text);
    return xasprintf("exited with status %d", WEXITSTATUS(status));
}
