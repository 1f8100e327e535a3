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
#include "supervisor/core_file.h"
#include "supervisor/stacks.h"
#include "supervisor/symbol_names.h"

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
    char *first = stack_of(pid);
    unsigned long sent = 0;

    assert_true(starts_with(first, "MPI_Barrier\nsolve (stack_test.c:"));
    assert_non_null(strstr(first, ")\nstart_child (stack_test.c:"));
    for (; sent < 20; sent++) {
        kill(pid, SIGRTMIN);
        char *stack = stack_of(pid);
        assert_string_equal(stack, first);
        free(stack);
    }
    while (progress->signals < sent)
        await_turn();
    assert_int_equal(progress->signals, sent);
    free(first);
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

    while (!starts_with(stack, "MPI_Barrier\nsolve (")) { /* until the wrapper has reached its wait */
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

static void assert_text(char *got, const char *wanted)
{
    assert_string_equal(got ? got : "none", wanted);
    free(got);
}

static void names_are_as_their_authors_wrote_them(void **state)
{
    static const char *const names[][3] = {
        {"solve.constprop.0", "a.c", "solve"},
        {"memcpy@GLIBC_2.2.5", NULL, "memcpy"},
        {"private_", "a.c", "private_"},
        {"dgemm_", NULL, "dgemm"},
        {"step_", "a.F90", "step"},
        {"__mesh_MOD_refine", NULL, "mesh::refine"},
        {"mesh_mp_refine_", NULL, "mesh::refine"},
        {"_QMmeshPrefine", NULL, "mesh::refine"},
        {"MAIN__", NULL, "MAIN"},
        {"_ZN4mesh6refineEi.cold", NULL, "mesh::refine"},
        {"_ZNKSt6vectorIiSaIiEE2atEm", NULL, "std::vector<>::at"},
        {"_Z5solveIdEvRT_", NULL, "solve<>"},
        {"_ZN12_GLOBAL__N_14stepEv", NULL, "step"},
        {"_ZN4GridixEi", NULL, "Grid::operator[]"},
        {"_ZN4GridlsEi", NULL, "Grid::operator<<"},
        {"_ZNK4GridclEii", NULL, "Grid::operator()"},
        {"_Znwm", NULL, "operator new"},
        {"_ZZNK4Grid4stepEvENKUliE_clEi", NULL, "Grid::step::{lambda#1}::operator()"},
        {"_Zbroken", NULL, "_Zbroken"},
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_text(symbol_readable(names[i][0], names[i][1]), names[i][2]);
    assert_text(symbol_mpi_name("PMPI_Comm_rank"), "MPI_Comm_rank");
    assert_text(symbol_mpi_name("pmpi_recv_f08ts"), "MPI_Recv");
    assert_text(symbol_mpi_name("ompi_recv_f"), "MPI_Recv");
    assert_text(symbol_mpi_name("ompi_request_default_wait"), "none");
}

static void core_is_found_by_the_kernels_pattern(void **state)
{
    char dir[] = "/tmp/tutti-core[1].XXXXXX";
    char *path = xasprintf("%s/core.solver.42", mkdtemp(dir));

    fclose(fopen(path, "we"));
    assert_text(core_file_by_pattern("core.%e.%p", true, 42, dir, 0), path);
    assert_text(core_file_by_pattern("core.%e", true, 42, dir, 0), path);
    assert_text(core_file_by_pattern(path, false, 42, "/", 0), path);
    assert_text(core_file_by_pattern("core.%e.%p", false, 43, dir, 0), "none");
    assert_text(core_file_by_pattern("core.%e.%p", false, 42, dir, time(NULL) + 60), "none");
    assert_text(core_file_by_pattern("|/lib/systemd/systemd-coredump %P", false, 42, dir, 0),
                "with systemd (coredumpctl debug 42)");
    assert_text(core_file_by_pattern("|/usr/bin/apport %p", false, 42, dir, 0), "handed to /usr/bin/apport");
    unlink(path);
    rmdir(dir);
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spinning_rank_gives_one_text_and_loses_no_signal),
        cmocka_unit_test(stopped_rank_stays_stopped),
        cmocka_unit_test(wrapper_shows_its_program),
        cmocka_unit_test(missing_stack_is_explained),
        cmocka_unit_test(names_are_as_their_authors_wrote_them),
        cmocka_unit_test(core_is_found_by_the_kernels_pattern),
    };

    alarm(60);
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
