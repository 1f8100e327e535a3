#include "os/reaper.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/map.h"
#include "base/mem.h"
#include "os/loop.h"

struct watch {
    reaper_fn *ended;
    void *ctx;
};

struct reaper {
    struct signals *signals;
    struct map watches;
    struct watch stray;
};

bool reaper_poll(struct reaper *reaper)
{
    struct rusage usage;
    int status;
    pid_t pid;

    while ((pid = wait4(-1, &status, WNOHANG, &usage)) > 0) {
        if (WIFSTOPPED(status)) /* its stack is being taken */
            continue;

        struct watch *found = map_remove(&reaper->watches, pid), watch = found ? *found : reaper->stray;

        free(found);
        if (watch.ended)
            watch.ended(watch.ctx, pid, status, &usage);
    }
    return pid == 0;
}

static void on_child(void *ctx, const struct signalfd_siginfo *info)
{
    reaper_poll(ctx);
}

struct reaper *reaper_new(struct event_base *loop)
{
    struct reaper *reaper = xcalloc(1, sizeof *reaper);

    signal(SIGCHLD, SIG_DFL); /* if it came ignored, the kernel would discard every status */
    reaper->signals = signals_new(loop, (const int[]){SIGCHLD, 0}, on_child, reaper);
    return reaper;
}

void reaper_free(struct reaper *reaper)
{
    if (!reaper)
        return;
    signals_free(reaper->signals);
    map_clear(&reaper->watches, free);
    free(reaper);
}

void reaper_watch(struct reaper *reaper, pid_t pid, reaper_fn *ended, void *ctx)
{
    free(map_put(&reaper->watches, pid, xmemdup(&(struct watch){ended, ctx}, sizeof(struct watch))));
}

void reaper_forget(struct reaper *reaper, pid_t pid)
{
    free(map_remove(&reaper->watches, pid));
}

bool reaper_is_watching(const struct reaper *reaper, pid_t pid)
{
    return map_get(&reaper->watches, pid) != NULL;
}

void reaper_on_stray(struct reaper *reaper, reaper_fn *ended, void *ctx)
{
    reaper->stray = (struct watch){ended, ctx};
}
