#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "lib/base/strv.h"
#include "lib/base/vec.h"
#include "supervisor/stacks.h"

#define FRAME __attribute__((noinline, used))

/* Shared with the child. */
struct progress {
    volatile unsigned long turns, signals;
};

static struct progress *progress;

void PMPI_Barrier(void);

FRAME static void poll_network(void)
{
    progress->turns++;
}

FRAME void PMPI_Barrier(void)
{
    while (progress) {
        poll_network();
        sched_yield();
    }
}

FRAME static void solve(void)
{
    PMPI_Barrier();
    _exit(1);
}

static void count_signal(int signo)
{
    progress->signals++;
}

static void await_turn(void)
{
    for (unsigned long before = progress->turns; progress->turns == before;)
        usleep(1000);
}

static pid_t start_child(void (*body)(void))
{
    progress->turns = progress->signals = 0;

    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGRTMIN, count_signal);
        body();
    }
    while (!progress->turns)
        usleep(1000);
    return pid;
}

static void end_child(pid_t pid)
{
    int status;

    kill(pid, SIGKILL);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static void keep(void *place, char *stack)
{
    *(char **)place = stack;
}

static char *stack_of(pid_t pid)
{
    struct map ranks = {0};
    char *stack = NULL;

    map_put(&ranks, pid, &stack);
    stacks_take(&ranks, keep);
    map_clear(&ranks, NULL);
    return stack;
}

static void assert_stack_starts(pid_t pid, const char *start)
{
    char *stack = stack_of(pid);

    if (!starts_with(stack, start))
        fail_msg("the stack is:\n%s", stack);
    free(stack);
}

static void spinning_rank_gives_one_text_and_loses_no_signal(void **state)
{
    pid_t pid = start_child(solve);
    unsigned long sent = 0;

    for (; sent < 20; sent++) {
        kill(pid, SIGRTMIN);
        assert_stack_starts(pid, "MPI_Barrier\nsolve\nstart_child");
    }
    while (progress->signals < sent)
        await_turn();
    assert_int_equal(progress->signals, sent);
    end_child(pid);
}

static void stopped_rank_stays_stopped(void **state)
{
    pid_t pid = start_child(solve);

    kill(pid, SIGSTOP);
    waitpid(pid, NULL, WUNTRACED);

    unsigned long turns = progress->turns;
    assert_stack_starts(pid, "MPI_Barrier\n");
    usleep(50000);
    assert_int_equal(progress->turns, turns);
    kill(pid, SIGCONT);
    await_turn();
    end_child(pid);
}

static void wrap(void)
{
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        solve();
    }
    wait(NULL);
    _exit(1);
}

static void wrapper_shows_its_program(void **state)
{
    pid_t pid = start_child(wrap);
    char *stack = stack_of(pid);

    while (!starts_with(stack, "MPI_Barrier\nsolve\n")) { /* until the wrapper has reached its wait */
        free(stack);
        stack = stack_of(pid);
    }
    assert_non_null(strstr(stack, "\nwrap"));
    free(stack);
    end_child(pid);
}

/* The parent of a vfork cannot be stopped until its child ends. */
static void hang_in_kernel(void)
{
    if (vfork() == 0) { // NOLINT(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
        prctl(PR_SET_PDEATHSIG, SIGKILL); // NOLINT(clang-analyzer-unix.Vfork)
        solve();
    }
}

static void missing_stack_is_explained(void **state)
{
    pid_t pid = start_child(hang_in_kernel);

    assert_stack_starts(pid, "(no stack: it waits in the kernel");
    end_child(pid);
    assert_stack_starts(pid, "(no stack: it has ended)");

    pid = start_child(solve);
    assert_int_equal(ptrace(PTRACE_SEIZE, pid, NULL, NULL), 0);
    assert_stack_starts(pid, "(no stack: ptrace is not permitted");
    end_child(pid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spinning_rank_gives_one_text_and_loses_no_signal),
        cmocka_unit_test(stopped_rank_stays_stopped),
        cmocka_unit_test(wrapper_shows_its_program),
        cmocka_unit_test(missing_stack_is_explained),
    };

    alarm(60);
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
