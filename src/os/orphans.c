#include "os/orphans.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/loop.h"
#include "os/procfs.h"

enum {
    MAX_SPARED = 1 << 30,
    PATIENCE = 5000,
};

struct hunt {
    uint32_t job;
    bool reap;
    size_t found;
};

/* Half of the numbers under the hard limit, which a site may have set low, are left for the jobs' marks. */
static rlim_t spared_mark(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_LOCKS, &limit);
    return limit.rlim_max / 2 < MAX_SPARED ? limit.rlim_max / 2 : MAX_SPARED;
}

static rlim_t job_mark(uint32_t job)
{
    rlim_t spared = spared_mark();

    return spared + 1 + (spared ? job % spared : 0);
}

/* prlimit() would refuse to tell of a set-group-id program, such as ssh-agent. */
static rlim_t mark_of(pid_t pid)
{
    static const char label[] = "\nMax file locks";
    char text[4096];

    procfs_read(text, sizeof text, "/proc/%d/limits", pid);
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

static void set_mark(rlim_t mark)
{
    struct rlimit limit;

    getrlimit(RLIMIT_LOCKS, &limit);
    limit.rlim_cur = mark < limit.rlim_max ? mark : limit.rlim_max;
    setrlimit(RLIMIT_LOCKS, &limit);
}

void orphans_spare_self(void)
{
    set_mark(spared_mark());
}

void orphans_mark_self(uint32_t job)
{
    set_mark(job ? job_mark(job) : RLIM_INFINITY);
}

static bool has_child(idtype_t type, pid_t pid, int flags)
{
    siginfo_t info;

    return waitid(type, pid, &info, WEXITED | WNOHANG | WNOWAIT | flags) == 0;
}

static void visit(void *ctx, pid_t pid)
{
    struct hunt *hunt = ctx;

    if (!has_child(P_PID, pid, 0))
        return;
    rlim_t mark = mark_of(pid);
    if (hunt->job ? mark != job_mark(hunt->job) : mark && mark == spared_mark())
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
