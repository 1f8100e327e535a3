/* A library for LD_PRELOAD, which holds a crashing process for a moment so that its supervisor can take the
 * stack. The kernel gives no other notice before the memory is gone, except to a tracer, and a traced rank
 * could have no debugger.
 *
 * It stands in for the default action of the signals of a crash, and for nothing else. A program sees SIG_DFL
 * there, so the handlers of MPI, Fortran and sanitizers are installed and run as ever. This one's turn comes
 * when they restore the default and raise the signal again.
 *
 * It is built apart from tutti and names no library, so it loads with any C library. */
#include "hook/crash_hook.h"

#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum {
    SUPERVISOR_TIMEOUT_MS = 8000,
    NAP_MS = 10,
    HANDLER_STACK_SIZE = 1 << 20, /* untouched until a crash, when libraries' handlers use it too */
};

typedef int sigaction_fn(int signo, const struct sigaction *action, struct sigaction *old);
typedef sighandler_t signal_fn(int signo, sighandler_t handler);
typedef int exec_fn(const char *program, char *const argv[], char *const env[]);
typedef void exit_fn(int status);

/* Before glibc 2.34, only programs that link libdl have dlsym(). The rest reach the functions that this
 * library hides by glibc's other names for them, or as system calls. */
#pragma weak ssignal
#pragma weak dlsym
extern sigaction_fn glibc_sigaction __asm__("__sigaction") __attribute__((weak));

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
static struct sockaddr_un supervisor = {.sun_family = AF_UNIX};
static char handler_stack[HANDLER_STACK_SIZE];
static sigaction_fn *next_sigaction;
static signal_fn *next_signal;
static exec_fn *next_execve;
static exit_fn *next_exit;
static _Atomic pid_t dying; /* the process id, once a thread has crashed */

static bool is_crash(int signo)
{
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        if (signo == crash_signals[i])
            return true;
    return false;
}

static int bare_execve(const char *path, char *const argv[], char *const env[])
{
    return (int)syscall(SYS_execve, path, argv, env);
}

/* Our constructor calls it, as dlsym() is unsafe in a handler. Other libraries' may need it even earlier. */
static void find_hidden_functions(void)
{
    if (next_signal)
        return;
    next_sigaction = dlsym ? (sigaction_fn *)dlsym(RTLD_NEXT, "sigaction") : glibc_sigaction;
    next_execve = dlsym ? (exec_fn *)dlsym(RTLD_NEXT, "execve") : bare_execve;
    next_exit = dlsym ? (exit_fn *)dlsym(RTLD_NEXT, "_exit") : _Exit;
    next_signal = dlsym ? (signal_fn *)dlsym(RTLD_NEXT, "signal") : ssignal;
}

static sighandler_t real_signal(int signo, sighandler_t handler)
{
    find_hidden_functions();
    return next_signal(signo, handler);
}

static int real_sigaction(int signo, const struct sigaction *action, struct sigaction *old)
{
    find_hidden_functions();
    return next_sigaction(signo, action, old);
}

static void await_supervisor(int signo)
{
    struct crash_notice notice = {(int32_t)syscall(SYS_gettid), signo};
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (*supervisor.sun_path && connect(fd, (struct sockaddr *)&supervisor, sizeof supervisor) == 0 &&
        send(fd, &notice, sizeof notice, MSG_NOSIGNAL) > 0)
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, SUPERVISOR_TIMEOUT_MS);
    close(fd);
}

/* A call through a null pointer leaves no code to unwind from. Shows the thread as about to make that call.
 */
static void undo_null_call(mcontext_t *registers)
{
#if defined(__x86_64__)
    if (!registers->gregs[REG_RIP]) {
        registers->gregs[REG_RIP] =
            *(greg_t *)registers->gregs[REG_RSP] - 1; // NOLINT(performance-no-int-to-ptr)
        registers->gregs[REG_RSP] += sizeof(greg_t);
    }
#elif defined(__aarch64__)
    if (!registers->pc)
        registers->pc = registers->regs[30] - 4;
#endif
}

/* The signal is sent again as it came, and arrives once this has returned. So a core file shows the fault. */
static void on_crash(int signo, siginfo_t *info, void *context)
{
    mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext;
    struct sigaction ours;

    /* If the program has moved this handler with some older call, it gets only its first argument. */
    if (real_sigaction(signo, NULL, &ours) != 0 || !(ours.sa_flags & SA_SIGINFO)) {
        real_sigaction(signo, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        raise(signo);
        return;
    }
    dying = getpid();
    mcontext_t true_registers = *registers;
    undo_null_call(registers);
    await_supervisor(signo);
    *registers = true_registers;
    real_sigaction(signo, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), signo, info) != 0)
        raise(signo);
}

/* Gives the first thread our stack for handlers, unless it has one. Returns whether the calling thread has
 * ours.
 */
static bool use_our_stack(void)
{
    stack_t stack;

    if (sigaltstack(NULL, &stack) != 0)
        return false;
    if (stack.ss_flags & SS_DISABLE && syscall(SYS_gettid) == getpid())
        return sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL) == 0;
    return stack.ss_sp == handler_stack;
}

/* After a stack overflow, a handler can run only on another stack. If the program's own could not, the
 * kernel would kill the process unannounced. But a stack that the program has set up may be too small for a
 * handler that was not meant to run there. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int sigaction(int signo, const struct sigaction *action, struct sigaction *old)
{
    struct sigaction changed;

    if (action && is_crash(signo)) {
        changed = *action;
        if (action->sa_handler == SIG_DFL) {
            changed = (struct sigaction){.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO};
            sigfillset(&changed.sa_mask);
        }
        if (signo == SIGSEGV && (use_our_stack() || action->sa_handler == SIG_DFL))
            changed.sa_flags |= SA_ONSTACK;
        action = &changed;
    }
    int result = real_sigaction(signo, action, old);
    if (result == 0 && old && old->sa_sigaction == on_crash)
        *old = (struct sigaction){.sa_handler = SIG_DFL};
    return result;
}

/* The C library's would not go through the function above. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
sighandler_t signal(int signo, sighandler_t handler)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;

    if (!is_crash(signo) || handler == SIG_ERR)
        return real_signal(signo, handler);
    return sigaction(signo, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

static bool is_in_wrapper(void)
{
    char path[1024] = "";

    return readlink("/proc/self/exe", path, sizeof path - 1) > 0 && crash_hook_is_wrapper(path);
}

/* The entry of `env` that preloads this library, or NULL. */
static char *const *find_preload(char *const *env)
{
    for (; env && *env; env++)
        if (strncmp(*env, PRELOAD, strlen(PRELOAD)) == 0 && strstr(*env, CRASH_HOOK_NAME))
            return env;
    return NULL;
}

/* Where the library's path begins in such an entry. Sets its length. */
static char *find_library(char *entry, size_t *length)
{
    char *at = strstr(entry, CRASH_HOOK_NAME), *end = at + strlen(CRASH_HOOK_NAME);

    while (at > entry + strlen(PRELOAD) && at[-1] != ':' && at[-1] != ' ')
        at--;
    *length = end - at;
    return at;
}

static void cut_library(char *entry)
{
    size_t length;
    char *at = find_library(entry, &length);
    const char *rest = at + length;

    at -= at[-1] == ':';
    size_t kept = strlen(rest), dropped = rest - at;
    memmove(at, rest, kept + 1);
    memset(at + kept, 0, dropped);
}

/* So that whatever valgrind, gdb or a container's runtime starts is just as it would be without tutti. The
 * entry is edited in place and not removed, since Go finds the auxiliary vector by counting entries. */
static void leave_environment(void)
{
    for (char *const *entry; (entry = find_preload(environ));)
        cut_library(*entry);
}

static bool is_library_in_reach(char *entry)
{
    size_t length;
    const char *at = find_library(entry, &length);
    char path[length + 1];

    memcpy(path, at, length);
    path[length] = '\0';
    return access(path, R_OK) == 0;
}

/* The loader would complain if the program were a 32-bit one, or if the library were out of its reach because
 * the wrapper has changed its user or its mounts. A shell's memory may be shared after vfork(), so the
 * library is cut from a copy, on the stack. */
static int exec_with(exec_fn *exec, const char *program, char *const *argv, char *const *env)
{
    char *const *entry = find_preload(env);
    size_t count = 0;

    if (!entry || (is_library_in_reach(*entry) && crash_hook_fits(program)))
        return exec(program, argv, env);
    while (env[count++])
        continue;
    char *copy[count], preload[strlen(*entry) + 1];
    memcpy(copy, env, sizeof copy);
    cut_library(copy[entry - env] = memcpy(preload, *entry, sizeof preload));
    return exec(program, argv, copy);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int execve(const char *path, char *const argv[], char *const env[])
{
    find_hidden_functions();
    return exec_with(next_execve, path, argv, env);
}

int execv(const char *path, char *const argv[])
{
    return execve(path, argv, environ);
}

int execvp(const char *name, char *const argv[])
{
    return exec_with(execvpe, name, argv, environ);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* While a thread that has crashed is held, the others run on. They must not end the process as if all were
 * well. */
__attribute__((destructor)) static void let_crash_win(void)
{
    for (int waited = 0; dying && dying == getpid() && waited < 2 * SUPERVISOR_TIMEOUT_MS; waited += NAP_MS)
        poll(NULL, 0, NAP_MS);
}

void _exit(int status) // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
{
    let_crash_win();
    find_hidden_functions();
    next_exit(status);
    __builtin_unreachable();
}

__attribute__((constructor)) static void start(void)
{
    const char *socket_path = getenv(CRASH_HOOK_SOCKET);
    struct sigaction action;

    if (socket_path)
        strncpy(supervisor.sun_path, socket_path, sizeof supervisor.sun_path - 1);
    if (!is_in_wrapper())
        leave_environment();
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        if (real_sigaction(crash_signals[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL)
            sigaction(crash_signals[i], &action, NULL);
}
