#include "supervisor/thread_stop.h"

#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#include "lib/os/loop.h"
#include "lib/os/procfs.h"

enum {
    SEIZE_TRIES = 10,
    SEIZE_RETRY_US = 2000,
    FIRST_POLL_US = 20,
    SLOWEST_POLL_US = 5000,
};

/* The caller's. The tracing thread may use it until it posts `answered`. */
struct stop_request {
    pid_t thread;
    msec_t timeout;
    void (*stopped)(void *ctx);
    void *ctx;
    struct error *err;
    bool succeeded;
    sem_t answered;
};

static pid_t tracer_of(pid_t thread)
{
    static const char field[] = "\nTracerPid:";
    char text[1024];
    const char *found =
        procfs_read(text, sizeof text, "/proc/%d/status", thread) ? strstr(text, field) : NULL;

    return found ? (pid_t)strtol(found + strlen(field), NULL, 10) : 0;
}

pid_t thread_foreign_tracer(pid_t thread)
{
    pid_t tracer = tracer_of(thread);

    return tracer && (tracer == getpid() || syscall(SYS_tgkill, getpid(), tracer, 0) != 0) ? tracer : 0;
}

/* Another tracing thread of this process may have it for a moment. */
static bool seize(pid_t thread, struct error *err)
{
    for (int tries = 1; ptrace(PTRACE_SEIZE, thread, NULL, PTRACE_O_TRACESYSGOOD) != 0; tries++) {
        if (errno == ESRCH)
            return error_set(err, "it has ended");
        if (errno != EPERM || tries == SEIZE_TRIES || thread_foreign_tracer(thread))
            return error_set(err, "ptrace is not permitted: a debugger has it, or the system forbids it");
        usleep(SEIZE_RETRY_US);
    }
    return true;
}

/* Polls, because another thread's wait4(-1) may consume the stop's status. */
static bool await_stop(pid_t thread, msec_t deadline, siginfo_t *why)
{
    for (useconds_t delay = FIRST_POLL_US; ptrace(PTRACE_GETSIGINFO, thread, NULL, why) != 0; usleep(delay)) {
        if (delay < SLOWEST_POLL_US)
            delay += delay / 2;
        else if (clock_now() >= deadline || tracer_of(thread) != syscall(SYS_gettid))
            return false;
    }
    return true;
}

static bool is_at_system_call(const siginfo_t *why)
{
    return why->si_code == (SIGTRAP | 0x80);
}

/* Passes on a signal that the stop has held up. */
static void detach(pid_t thread, const siginfo_t *why)
{
    bool for_tracer = why->si_code >> 8 == PTRACE_EVENT_STOP || is_at_system_call(why);

    ptrace(PTRACE_DETACH, thread, NULL, (long)(for_tracer ? 0 : why->si_signo));
}

#ifdef __x86_64__

enum {
    ERESTARTNOHAND = 514, /* the kernel's "call again, unless a signal handler runs" */
    SYSCALL_INSTRUCTION_SIZE = 2,
    MEMORY_DEVICES = 1, /* the major number of /dev/zero and /dev/urandom */
};

static bool is_memory_device(pid_t thread, int fd)
{
    struct stat about;
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread, fd);
    return stat(path, &about) == 0 && S_ISCHR(about.st_mode) && major(about.st_rdev) == MEMORY_DEVICES;
}

/* If the thread is leaving a call that has moved only a part of its data, and that left alone would have
 * moved all, turns the registers into those that ask for the rest. */
static bool ask_for_rest(pid_t thread, struct user_regs_struct *regs)
{
    long call = (long)regs->orig_rax;
    unsigned long long done = regs->rax;
    unsigned long long *data = call == SYS_getrandom ? &regs->rdi : &regs->rsi;
    unsigned long long *size = call == SYS_getrandom ? &regs->rsi : &regs->rdx;

    if ((long)done <= 0 || done >= *size)
        return false;
    if (call != SYS_write && call != SYS_getrandom &&
        !(call == SYS_sendto && !(regs->r10 & ~(MSG_NOSIGNAL | MSG_MORE))) &&
        !(call == SYS_read && is_memory_device(thread, (int)regs->rdi)))
        return false;
    *data += done;
    *size -= done;
    regs->rax = call;
    regs->orig_rax = -1;
    regs->rip -= SYSCALL_INSTRUCTION_SIZE;
    return true;
}

static bool run_to_system_call(pid_t thread, siginfo_t *why)
{
    return ptrace(PTRACE_SYSCALL, thread, NULL, NULL) == 0 && await_stop(thread, MSEC_NEVER, why) &&
           is_at_system_call(why);
}

/* Has the thread make the call `rest`, and then leave the call `first` with the sum of both counts. A signal
 * that comes in between leaves the count short, as it would have anyway. */
static void finish_transfer(pid_t thread, struct user_regs_struct *first, struct user_regs_struct *rest,
                            siginfo_t *why)
{
    if (ptrace(PTRACE_SETREGS, thread, NULL, rest) != 0)
        return;
    bool entered = run_to_system_call(thread, why), left = entered && run_to_system_call(thread, why);
    if (left && ptrace(PTRACE_GETREGS, thread, NULL, rest) == 0 && (long)rest->rax > 0)
        first->rax += rest->rax;
    ptrace(PTRACE_SETREGS, thread, NULL, first);
}

/* Posts `answered` as soon as the thread is let go, or before anything that may take long. */
static void release(pid_t thread, siginfo_t *why, sem_t *answered)
{
    struct user_regs_struct regs = {0};
    struct iovec all = {&regs, sizeof regs};
    bool in_call = ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &all) == 0 && all.iov_len == sizeof regs &&
                   (long)regs.orig_rax >= 0;
    bool stopped_by_us = why->si_code == (SIGTRAP | PTRACE_EVENT_STOP << 8);
    struct user_regs_struct rest = regs;

    if (in_call && stopped_by_us && ask_for_rest(thread, &rest)) {
        sem_post(answered);
        finish_transfer(thread, &regs, &rest, why);
        detach(thread, why);
        return;
    }
    if (in_call && (long)regs.rax == -EINTR && regs.orig_rax != SYS_close) { /* as epoll_wait() does */
        regs.rax = -ERESTARTNOHAND;
        ptrace(PTRACE_SETREGS, thread, NULL, &regs);
    }
    detach(thread, why);
    sem_post(answered);
}

#else

/* Here the kernel has overwritten the call's number or its first argument by the time that the thread stops.
 */
static void release(pid_t thread, siginfo_t *why, sem_t *answered)
{
    detach(thread, why);
    sem_post(answered);
}

#endif

/* A thread of its own: a process that has not stopped in time can be let go only by its tracer's exit. */
static void *trace(void *arg)
{
    struct stop_request *request = arg;
    pid_t thread = request->thread;
    siginfo_t why = {0};

    if (seize(thread, request->err)) {
        ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
        request->succeeded =
            await_stop(thread, clock_now() + request->timeout, &why) ||
            error_set(request->err, "%s",
                      tracer_of(thread) ? "it does not come out of the kernel" : "it has ended");
    }
    if (request->succeeded) {
        request->stopped(request->ctx);
        release(thread, &why, &request->answered);
    } else {
        sem_post(&request->answered);
    }
    return NULL;
}

bool thread_stop(pid_t thread, msec_t timeout, void (*stopped)(void *ctx), void *ctx, struct error *err)
{
    struct stop_request request = {
        .thread = thread, .timeout = timeout, .stopped = stopped, .ctx = ctx, .err = err};
    pthread_t tracer;

    sem_init(&request.answered, 0, 0);
    if (pthread_create(&tracer, NULL, trace, &request) == 0) {
        pthread_detach(tracer);
        while (sem_wait(&request.answered) != 0)
            continue;
    } else {
        error_set(err, "no thread can be started");
    }
    sem_destroy(&request.answered);
    return request.succeeded;
}
