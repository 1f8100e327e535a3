#include "lib/os/reaper.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/map.h"
#include "lib/base/mem.h"
#include "lib/os/loop.h"

enum {
    LONGEST_TURN_MS = 20
};

struct watch {
    reaper_fn *ended;
    void *ctx;
};

struct reaper {
    struct signals *signals;
    struct map watches;
    struct watch stray, stopped;
};

/* One child's end may start the next, so the rest of the loop gets its turn before all have ended. */
static void on_child(void *ctx, const struct signalfd_siginfo *info)
{
    struct reaper *reaper = ctx;
    msec_t until = clock_now() + LONGEST_TURN_MS;
    struct rusage usage;
    int status;
    pid_t pid;

    while ((pid = wait4(-1, &status, reaper->stopped.ended ? WNOHANG | WUNTRACED : WNOHANG, &usage)) > 0) {
        struct watch watch = reaper->stopped; /* a stop also comes unasked, while a stack is being taken */

        if (!WIFSTOPPED(status)) {
            struct watch *found = map_remove(&reaper->watches, pid);

            watch = found ? *found : reaper->stray;
            free(found);
        }
        if (watch.ended)
            watch.ended(watch.ctx, pid, status, &usage);
        if (clock_now() >= until) {
            kill(getpid(), SIGCHLD);
            return;
        }
    }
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

void reaper_on_stray(struct reaper *reaper, reaper_fn *ended, void *ctx)
{
    reaper->stray = (struct watch){ended, ctx};
}

void reaper_on_stop(struct reaper *reaper, reaper_fn *stopped, void *ctx)
{
    reaper->stopped = (struct watch){stopped, ctx};
}

void reaper_list(const struct reaper *reaper, struct idset *pids)
{
    MAP_EACH (entry, &reaper->watches)
        idset_add(pids, entry->id);
}
