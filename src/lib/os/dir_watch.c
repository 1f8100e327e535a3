/* This uses dnotify rather than inotify. A user has only 128 inotify instances by default, which many
 * launches would take from the user's other programs, and closing one takes milliseconds. */
#include "lib/os/dir_watch.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/mem.h"
#include "lib/os/loop.h"

enum {
    RETRY_MS = 1000,
    ADDITION_SIGNAL = SIGURG, /* which does no harm by default */
};

struct dir_watch {
    struct signals *signals;
    struct timer *timer;
    msec_t delay, due;
    bool polls;
    void (*changed)(void *ctx);
    void *ctx;
};

static void call_within(struct dir_watch *watch, msec_t delay)
{
    watch->due = msec_min(watch->due, clock_now() + delay);
    timer_set(watch->timer, watch->due);
}

static void on_removal(void *ctx, const struct signalfd_siginfo *info)
{
    struct dir_watch *watch = ctx;

    call_within(watch, watch->delay);
}

static void on_timer(void *ctx)
{
    struct dir_watch *watch = ctx;

    watch->due = MSEC_NEVER;
    if (watch->polls)
        dir_watch_retry(watch);
    watch->changed(watch->ctx);
}

struct dir_watch *dir_watch_new(struct event_base *loop, msec_t delay, void (*changed)(void *ctx), void *ctx)
{
    struct dir_watch *watch = xmalloc(sizeof *watch);

    *watch = (struct dir_watch){.delay = delay, .due = MSEC_NEVER, .changed = changed, .ctx = ctx};
    watch->signals = signals_new(loop, (int[]){SIGIO, 0}, on_removal, watch);
    watch->timer = timer_new(loop, on_timer, watch);
    return watch;
}

void dir_watch_free(struct dir_watch *watch)
{
    if (!watch)
        return;
    signals_free(watch->signals);
    timer_free(watch->timer);
    free(watch);
}

static bool ask_for_signal(int directory, int events, int signo)
{
    /* Threads that were started earlier do not block the signal. */
    struct f_owner_ex this_thread = {F_OWNER_TID, (pid_t)syscall(SYS_gettid)};

    return fcntl(directory, F_SETOWN_EX, &this_thread) == 0 && fcntl(directory, F_SETSIG, signo) == 0 &&
           fcntl(directory, F_NOTIFY, events | DN_MULTISHOT) == 0;
}

void dir_watch_add(struct dir_watch *watch, int directory)
{
    if (ask_for_signal(directory, DN_DELETE, SIGIO))
        return;
    watch->polls = true;
    dir_watch_retry(watch);
}

void dir_watch_retry(struct dir_watch *watch)
{
    call_within(watch, RETRY_MS);
}

static sigset_t addition_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, ADDITION_SIGNAL);
    return signals;
}

int dir_additions_open(const char *path, bool bytes)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    sigset_t signals = addition_signals();

    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    ask_for_signal(directory, DN_CREATE | (bytes ? DN_MODIFY : 0), ADDITION_SIGNAL);
    return directory;
}

void dir_additions_await(msec_t timeout)
{
    sigset_t signals = addition_signals();

    sigtimedwait(&signals, NULL, &(struct timespec){timeout / 1000, timeout % 1000 * 1000000});
}
