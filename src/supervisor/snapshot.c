#include "supervisor/snapshot.h"

#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <time.h>
#include <unistd.h>

#include "lib/os/loop.h"
#include "lib/os/procfs.h"

int64_t snapshot_thread_cpu_us(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

static size_t read_memory(pid_t pid, uint64_t address, void *data, size_t size)
{
    struct iovec local = {data, size}, remote = {.iov_len = size};

    memcpy(&remote.iov_base, &address, sizeof remote.iov_base);
    ssize_t count = process_vm_readv(pid, &local, 1, &remote, 1, 0);
    return count > 0 ? count : 0;
}

bool snapshot_read(const struct snapshot *snapshot, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - snapshot->stack_address;

    if (offset >= snapshot->stack_size || snapshot->stack_size - offset < sizeof *word)
        return read_memory(snapshot->pid, address, word, sizeof *word) == sizeof *word;
    memcpy(word, snapshot->stack + offset, sizeof *word);
    return true;
}

#if defined(__x86_64__) || defined(__aarch64__)

enum {
    FIRST_POLL_US = 20,
    STOP_TIMEOUT_MS = 200,
    SYSCALL_ARGUMENTS = 6,
    ERESTARTNOHAND = 514, /* the kernel's "call again, unless a signal handler runs" */
};

#ifdef __x86_64__
enum {
    STACK_POINTER = 7
};

static void keep_registers(struct snapshot *snapshot, const struct user_regs_struct *all)
{
    const uint64_t known[] = {all->rax, all->rdx, all->rcx, all->rbx, all->rsi, all->rdi, all->rbp, all->rsp,
                              all->r8,  all->r9,  all->r10, all->r11, all->r12, all->r13, all->r14, all->r15};

    memcpy(snapshot->registers, known, sizeof known);
    snapshot->register_count = COUNT_OF(known);
    snapshot->pc = all->rip;
}

/* The thread was just entering a call such as epoll_wait(), which fails with EINTR after any stop. */
static void undo_interruption(pid_t pid, struct user_regs_struct *all)
{
    if ((long)all->orig_rax < 0 || all->orig_rax == SYS_close || (long)all->rax != -EINTR)
        return;
    all->rax = -ERESTARTNOHAND;
    ptrace(PTRACE_SETREGS, pid, NULL, all);
}
#else
enum {
    STACK_POINTER = 31
};

static void keep_registers(struct snapshot *snapshot, const struct user_regs_struct *all)
{
    memcpy(snapshot->registers, all->regs, sizeof all->regs);
    snapshot->registers[STACK_POINTER] = all->sp;
    snapshot->register_count = SNAPSHOT_REGISTERS;
    snapshot->pc = all->pc;
}

/* Here the kernel has settled the call's result before the thread stops. */
static void undo_interruption(pid_t pid, struct user_regs_struct *all)
{
}
#endif

static void copy_stack(struct snapshot *snapshot)
{
    snapshot->stack_address = snapshot->registers[STACK_POINTER];
    snapshot->stack_size =
        read_memory(snapshot->pid, snapshot->stack_address, snapshot->stack, sizeof snapshot->stack);
}

/* Polls, because another thread's wait4(-1) may consume the stop's status. */
static bool await_stop(pid_t pid, siginfo_t *why)
{
    msec_t deadline = clock_now() + STOP_TIMEOUT_MS;

    for (useconds_t delay = FIRST_POLL_US; ptrace(PTRACE_GETSIGINFO, pid, NULL, why) != 0;
         delay += delay / 2) {
        if (clock_now() >= deadline)
            return false;
        usleep(delay);
    }
    return true;
}

/* A thread of its own: a process that has not stopped in time can be let go only by its tracer's exit. */
static void *stop_and_copy(void *arg)
{
    struct snapshot *snapshot = arg;
    struct user_regs_struct all;
    pid_t pid = snapshot->pid;
    siginfo_t why;

    if (ptrace(PTRACE_SEIZE, pid, NULL, NULL) == 0 && ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) == 0 &&
        await_stop(pid, &why)) {
        long signal_held_up = why.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : why.si_signo;

        if (ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &(struct iovec){&all, sizeof all}) == 0) {
            keep_registers(snapshot, &all);
            copy_stack(snapshot);
            undo_interruption(pid, &all);
        }
        ptrace(PTRACE_DETACH, pid, NULL, signal_held_up);
    }
    snapshot->helper_cpu_us = snapshot_thread_cpu_us();
    return NULL;
}

/* The kernel resumes these after a stop, with the time that was left. Others fail with EINTR, as epoll_wait()
 * does, or return early with a part of their data, as write() does. */
static bool resumes_unharmed(long call)
{
    static const long calls[] = {
        SYS_futex,    SYS_nanosleep, SYS_clock_nanosleep, SYS_ppoll,
        SYS_pselect6, SYS_wait4,     SYS_waitid,          SYS_restart_syscall,
#ifdef SYS_poll
        SYS_poll,     SYS_select,
#endif
    };

    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (calls[i] == call)
            return true;
    return false;
}

/* Of a thread that sleeps, the kernel tells the call, its arguments, the stack pointer and the program
 * counter. That leads through all frames but those that need the frame pointer. */
static void copy_sleeper(struct snapshot *snapshot, long call, char *numbers)
{
    for (int i = 0; call >= 0 && i < SYSCALL_ARGUMENTS; i++)
        strtoull(numbers, &numbers, 16);
    snapshot->registers[STACK_POINTER] = strtoull(numbers, &numbers, 16);
    snapshot->pc = strtoull(numbers, NULL, 16);
    snapshot->first_register = STACK_POINTER;
    snapshot->register_count = 1;
    copy_stack(snapshot);
}

bool snapshot_take(pid_t pid, struct snapshot *snapshot)
{
    char text[256], *rest;
    pthread_t tracer;

    memset(snapshot, 0, offsetof(struct snapshot, stack));
    snapshot->helper_cpu_us = 0;
    snapshot->pid = pid;
    if (!procfs_read(text, sizeof text, "/proc/%d/syscall", pid))
        return false;
    long call = strtol(text, &rest, 10);
    if (rest != text && !resumes_unharmed(call)) /* else the text is "running" */
        copy_sleeper(snapshot, call, rest);
    else if (pthread_create(&tracer, NULL, stop_and_copy, snapshot) == 0)
        pthread_join(tracer, NULL);
    return snapshot->pc != 0;
}

#else

bool snapshot_take(pid_t pid, struct snapshot *snapshot)
{
    snapshot->helper_cpu_us = 0;
    return false;
}

#endif
