/* Makes a process's main thread pause for good, as if it waited for a lock that is never released.
 * Usage: hang PID */
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
    pid_t pid = argc == 2 ? (pid_t)strtol(argv[1], NULL, 10) : 0;

    if (ptrace(PTRACE_SEIZE, pid, NULL, NULL) != 0 || ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) != 0)
        return 1;
    for (int status; waitpid(pid, &status, __WALL) == pid;)
        if (!WIFSTOPPED(status))
            return 0;
    return 1;
}
