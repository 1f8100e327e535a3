#include "os/orphans.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/loop.h"
#include "os/procfs.h"

enum {
    SPARED = 1 << 30, /* jobs' marks follow */
    PATIENCE = 5000,
};

struct hunt {
    uint32_t job;
    bool reap;
    size_t found;
};

static void set_mark(rlim_t mark)
{
    struct rlimit limit;

    getrlimit(RLIMIT_LOCKS, &limit);
    limit.rlim_cur = mark < limit.rlim_max ? mark : limit.rlim_max;
    setrlimit(RLIMIT_LOCKS, &limit);
}

void orphans_spare_self(void)
{
    set_mark(SPARED);
}

void orphans_mark_self(uint32_t job)
{
    set_mark(job ? (rlim_t)SPARED + job : RLIM_INFINITY);
}

static bool has_child(idtype_t type, pid_t pid, int flags)
{
    siginfo_t info;

    return waitid(type, pid, &info, WEXITED | WNOHANG | WNOWAIT | flags) == 0;
}

static void visit(void *ctx, pid_t pid)
{
    struct hunt *hunt = ctx;
    struct rlimit mark = {0};

    if (!has_child(P_PID, pid, 0))
        return;
    prlimit(pid, RLIMIT_LOCKS, NULL, &mark);
    if (hunt->job ? mark.rlim_cur != (rlim_t)SPARED + hunt->job : mark.rlim_cur == SPARED)
        return;
    /* The whole group at once, or a process that keeps forking and exiting would stay a step ahead. */
    pid_t group = getpgid(pid);
    if (group > 1 && group != getpgrp())
        kill(-group, SIGKILL);
    if (kill(pid, SIGKILL) == 0)
        hunt->found++;
    if (hunt->reap)
        waitpid(pid, NULL, WNOHANG);
}

static size_t hunt_once(uint32_t job, bool last)
{
    struct hunt hunt = {job, last, 0};

    /* Orphans come to the main thread, and ranks are another's children: this spares most jobs the scan. */
    if (has_child(P_ALL, 0, last ? 0 : __WNOTHREAD))
        procfs_each_pid(visit, &hunt);
    return hunt.found;
}

size_t orphans_kill(uint32_t job)
{
    return hunt_once(job, false);
}

void orphans_kill_all(void)
{
    msec_t deadline = clock_now() + PATIENCE;
    useconds_t pause = 250;

    while (hunt_once(0, true) && clock_now() < deadline) {
        usleep(pause);
        pause += pause < 20000 ? pause / 2 : 0;
    }
}
