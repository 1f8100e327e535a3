#include "supervisor/snapshot.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <time.h>
#include <unistd.h>

#include "lib/os/procfs.h"
#include "supervisor/thread_stop.h"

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
    STOP_TIMEOUT_MS = 200,
    SYSCALL_ARGUMENTS = 6,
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
#endif

static void copy_stack(struct snapshot *snapshot)
{
    snapshot->stack_address = snapshot->registers[STACK_POINTER];
    snapshot->stack_size =
        read_memory(snapshot->pid, snapshot->stack_address, snapshot->stack, sizeof snapshot->stack);
}

static void copy_stopped(void *arg)
{
    struct snapshot *snapshot = arg;
    struct user_regs_struct all;

    if (ptrace(PTRACE_GETREGSET, snapshot->pid, NT_PRSTATUS, &(struct iovec){&all, sizeof all}) == 0) {
        keep_registers(snapshot, &all);
        copy_stack(snapshot);
    }
    snapshot->helper_cpu_us = snapshot_thread_cpu_us();
}

/* What the kernel tells of a thread without stopping it. */
struct thread_state {
    bool sleeps; /* else the rest is not known */
    long call;   /* negative outside of one */
    uint64_t arguments[SYSCALL_ARGUMENTS], stack_pointer, pc;
};

static bool read_state(pid_t thread, struct thread_state *state)
{
    char text[256], *rest;

    if (!procfs_read(text, sizeof text, "/proc/%d/syscall", thread))
        return false;
    *state = (struct thread_state){.call = strtol(text, &rest, 10)};
    state->sleeps = rest != text; /* else the text is "running" */
    for (int i = 0; state->call >= 0 && i < SYSCALL_ARGUMENTS; i++)
        state->arguments[i] = strtoull(rest, &rest, 16);
    state->stack_pointer = strtoull(rest, &rest, 16);
    state->pc = strtoull(rest, NULL, 16);
    return true;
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

/* After a stop these return early with a part of their data, or begin their time-out anew. */
static bool cannot_be_repeated(const struct thread_state *state)
{
    switch (state->call) {
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return (int)state->arguments[3] > 0;
    case SYS_rt_sigtimedwait:
        return state->arguments[2];
    case SYS_semtimedop:
        return state->arguments[3];
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendfile:
        return true;
    case SYS_recvfrom:
        return state->arguments[3] & MSG_WAITALL;
    case SYS_recvmsg:
        return state->arguments[2] & MSG_WAITALL;
    default:
        return false;
    }
}

/* These two registers lead through all frames but those that need the frame pointer. */
static void copy_sleeper(struct snapshot *snapshot, const struct thread_state *state)
{
    snapshot->registers[STACK_POINTER] = state->stack_pointer;
    snapshot->pc = state->pc;
    snapshot->first_register = STACK_POINTER;
    snapshot->register_count = 1;
    copy_stack(snapshot);
}

static void reset(struct snapshot *snapshot, pid_t pid)
{
    memset(snapshot, 0, offsetof(struct snapshot, stack));
    snapshot->helper_cpu_us = 0;
    snapshot->pid = pid;
}

bool snapshot_take(pid_t pid, struct snapshot *snapshot)
{
    struct thread_state state;
    struct error ignored;

    reset(snapshot, pid);
    if (!read_state(pid, &state))
        return false;
    if (state.sleeps && !resumes_unharmed(state.call))
        copy_sleeper(snapshot, &state);
    else
        thread_stop(pid, STOP_TIMEOUT_MS, copy_stopped, snapshot, &ignored);
    return snapshot->pc != 0;
}

bool snapshot_take_if_fragile(pid_t thread, struct snapshot *snapshot)
{
    struct thread_state state;

    if (!read_state(thread, &state) || !state.sleeps || !cannot_be_repeated(&state))
        return false;
    reset(snapshot, thread);
    copy_sleeper(snapshot, &state);
    return true;
}

#else

bool snapshot_take(pid_t pid, struct snapshot *snapshot)
{
    snapshot->helper_cpu_us = 0;
    return false;
}

bool snapshot_take_if_fragile(pid_t thread, struct snapshot *snapshot)
{
    return false;
}

#endif
