#include "supervisor/spawner.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/os/descriptors.h"

enum {
    CHILD_STACK = 32 << 10
};

enum step {
    STEP_NONE,
    STEP_FORK,
    STEP_DIRECTORY,
    STEP_CPUS,
    STEP_MEMORY,
    STEP_DESCRIPTORS,
    STEP_EXEC,
};

struct vfork_child {
    struct exec_request *spawn;
    char **shell_argv;
    pid_t parent;
    bool shares_files;
};

/* The functions from here to run_child() share the supervisor's memory and its locks: system calls only.
 * Those that exec leaves must not leave the sanitizer's marks on the stack. */
#define NEVER_LEFT __attribute__((no_sanitize_address))

static bool set_descriptors(const struct vfork_child *child)
{
    const int *fds = child->spawn->fds;
    int highest = SPAWN_EXTRA_FD;

    for (int i = 0; i < 4; i++)
        highest = fds[i] > highest ? fds[i] : highest;
    if (child->shares_files && !unshare_descriptors_below(highest + 1))
        return false;
    for (int i = 0; i < 4; i++) {
        int target = i <= STDERR_FILENO ? i : SPAWN_EXTRA_FD;

        if ((fds[i] == target ? fcntl(target, F_SETFD, 0) : dup2(fds[i], target)) < 0)
            return false;
    }
    close_between(STDERR_FILENO + 1, SPAWN_EXTRA_FD - 1);
    close_from(SPAWN_EXTRA_FD + 1);
    return true;
}

static void set_limits(const struct exec_request *spawn)
{
    for (const struct spawn_limit *wanted = spawn->limits; wanted < spawn->limits + spawn->limit_count;
         wanted++) {
        struct rlimit limit;

        if (getrlimit(wanted->resource, &limit) != 0 || limit.rlim_cur == wanted->soft)
            continue;
        limit.rlim_cur = wanted->soft < limit.rlim_max ? wanted->soft : limit.rlim_max;
        setrlimit(wanted->resource, &limit);
    }
}

/* sigaction() refuses the C library's own signals, which posix_spawn() leaves ignored in what make starts. */
static void reset_signals(void)
{
    static const unsigned long by_default[4]; /* the kernel's struct sigaction */
    sigset_t none;

    for (int signo = 1; signo < NSIG; signo++)
        syscall(SYS_rt_sigaction, signo, by_default, NULL, (NSIG - 1) / CHAR_BIT);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Returns only on failure. */
NEVER_LEFT static enum step enter_program(const struct vfork_child *child)
{
    const struct exec_request *spawn = child->spawn;
    const struct spawn_mask *cpus = &spawn->cpus, *memory = &spawn->memory;
    size_t nodes = memory->count ? memory->count * 8 * sizeof(long) + 1 : 0;

    if (chdir(spawn->directory) != 0)
        return STEP_DIRECTORY;
    if (cpus->count && sched_setaffinity(0, cpus->count * sizeof(long), (cpu_set_t *)cpus->words) != 0)
        return STEP_CPUS;
    if (spawn->memory_policy && syscall(SYS_set_mempolicy, spawn->memory_policy, memory->words, nodes) != 0 &&
        errno != ENOSYS) /* a kernel without NUMA has one node, which is the one asked for */
        return STEP_MEMORY;
    if (!set_descriptors(child))
        return STEP_DESCRIPTORS;
    umask(spawn->umask);
    set_limits(spawn);
    reset_signals();
    execve(spawn->file, spawn->argv, spawn->env);
    if (errno == ENOEXEC && program_is_text(spawn->file))
        execve(child->shell_argv[0], child->shell_argv, spawn->env);
    return STEP_EXEC;
}

NEVER_LEFT static int run_child(void *arg)
{
    const struct vfork_child *child = arg;
    struct exec_request *spawn = child->spawn;

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    spawn->pid = getpid();
    if (spawn->cancelled || getppid() != child->parent)
        kill(spawn->pid, SIGKILL);
    spawn->step = enter_program(child);
    spawn->errnum = errno;
    return STATUS_TUTTI;
}

static void explain_fork(int errnum, struct error *err)
{
    struct rlimit limit;

    error_set(err, "cannot start a process: %s", strerror(errnum));
    if (errnum != EAGAIN)
        return;
    getrlimit(RLIMIT_NPROC, &limit);
    error_set(err, "cannot start a process: a limit on the number of processes is reached");
    if (limit.rlim_cur != RLIM_INFINITY && geteuid() != 0)
        error_hint(err,
                   "raise ulimit -u (now %llu) or the cgroup's pids.max, or run fewer ranks on each host",
                   (unsigned long long)limit.rlim_cur);
    else
        error_hint(err, "raise the cgroup's pids.max or kernel.pid_max, or run fewer ranks on each host");
}

static void explain(struct exec_request *spawn)
{
    struct failure *failure = &spawn->failure;
    const char *cause = strerror(spawn->errnum);

    failure->status = STATUS_TUTTI;
    switch (spawn->step) {
    case STEP_FORK:
        explain_fork(spawn->errnum, &failure->error);
        break;
    case STEP_DIRECTORY:
        if (program_check_directory(spawn->directory, failure))
            error_set(&failure->error, "cannot enter the directory '%s': %s", spawn->directory, cause);
        break;
    case STEP_CPUS:
        error_set(&failure->error, "cannot bind to the chosen processors: %s", cause);
        error_hint(&failure->error, "run with --bind-to none");
        break;
    case STEP_MEMORY:
        error_set(&failure->error, "cannot set the memory policy: %s", cause);
        error_hint(&failure->error, "run without -membind");
        break;
    case STEP_DESCRIPTORS:
        error_set(&failure->error, "cannot connect the standard streams: %s", cause);
        break;
    default:
        program_explain(spawn->argv[0], spawn->file, spawn->errnum, failure);
    }
}

/* fork would copy the page tables, and posix_spawn can neither bind a child nor tie it to its parent. Plain
 * vfork would copy every other rank's descriptors too, which is what it takes before Linux 5.9. */
static void vfork_child(struct vfork_child *child)
{
    _Alignas(16) char stack[CHILD_STACK];

    child->shares_files = can_unshare_descriptors();
    int flags = CLONE_VM | CLONE_VFORK | SIGCHLD | (child->shares_files ? CLONE_FILES : 0);
    if (clone(run_child, stack + sizeof stack, flags, child) < 0) {
        child->spawn->step = STEP_FORK;
        child->spawn->errnum = errno;
    }
}

static void work(void *arg)
{
    struct exec_request *spawn = arg;
    size_t count = 1;

    if (spawn->cancelled)
        return;
    while (spawn->argv[count])
        count++;
    char **shell_argv = xcalloc(count + 2, sizeof *shell_argv);
    shell_argv[0] = "/bin/sh";
    shell_argv[1] = (char *)spawn->file;
    memcpy(shell_argv + 2, spawn->argv + 1, count * sizeof *shell_argv);
    vfork_child(&(struct vfork_child){.spawn = spawn, .shell_argv = shell_argv, .parent = getpid()});
    spawn->finished = true;
    free(shell_argv);
    if (spawn->step != STEP_NONE)
        explain(spawn);
}

void spawner_start(struct worker *spawner, struct exec_request *spawn, task_fn *done)
{
    worker_run(spawner, work, done, spawn);
}

void spawner_run(struct exec_request *spawn)
{
    work(spawn);
}

void spawner_cancel(struct exec_request *spawn)
{
    spawn->cancelled = true;
    if (spawn->pid && !spawn->finished)
        kill(spawn->pid, SIGKILL);
}
