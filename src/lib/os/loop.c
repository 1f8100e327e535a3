#include "lib/os/loop.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/error.h"

/* Output passes through short-lived blocks. If malloc gave each back to the kernel, page faults would cost
 * more than all the copying. */
enum {
    LARGEST_REUSED = 1 << 20,
    KEPT_FOR_REUSE = 6 << 20
};

void die_of_errno(const char *what)
{
    int errnum = errno;
    const char *hint = errnum == EMFILE   ? "; raise the limit on open files (ulimit -n)"
                       : errnum == EAGAIN ? "; raise the limit on processes (ulimit -u)"
                                          : "";

    fprintf(stderr, "tutti: cannot %s: %s%s\n", what, strerror(errnum), hint);
    _exit(STATUS_TUTTI);
}

struct event_base *loop_new(void)
{
    struct event_config *config = event_config_new();

    mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED);
    mallopt(M_TRIM_THRESHOLD, KEPT_FOR_REUSE);
    mallopt(M_ARENA_MAX, 1); /* the threads allocate little, and each arena keeps memory of its own */
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV |
                                      EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *loop = event_base_new_with_config(config);
    event_config_free(config);
    if (!loop)
        die_of_errno("make an event loop");
    return loop;
}

static msec_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (msec_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

msec_t clock_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

msec_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

struct timer {
    struct event *event;
    msec_t deadline;
    void (*expired)(void *ctx);
    void *ctx;
};

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct timer *timer = arg;
    msec_t deadline = timer->deadline;

    timer->deadline = MSEC_NEVER;
    if (clock_now() < deadline) /* libevent's clock is coarser than ours */
        timer_set(timer, deadline);
    else
        timer->expired(timer->ctx);
}

struct timer *timer_new(struct event_base *loop, void (*expired)(void *ctx), void *ctx)
{
    struct timer *timer = xmalloc(sizeof *timer);

    *timer = (struct timer){evtimer_new(loop, on_timer, timer), MSEC_NEVER, expired, ctx};
    return timer;
}

void timer_free(struct timer *timer)
{
    if (timer)
        event_free(timer->event);
    free(timer);
}

void timer_set(struct timer *timer, msec_t deadline)
{
    if (deadline == timer->deadline)
        return;
    timer->deadline = deadline;
    if (deadline == MSEC_NEVER) {
        evtimer_del(timer->event);
        return;
    }
    msec_t now = clock_now(), wait = deadline > now ? deadline - now : 0;
    evtimer_add(timer->event, (&(struct timeval){wait / 1000, wait % 1000 * 1000}));
}

struct signals {
    struct event *event;
    void (*caught)(void *ctx, const struct signalfd_siginfo *info);
    void *ctx;
};

static void on_signal(evutil_socket_t fd, short what, void *arg)
{
    struct signals *signals = arg;
    struct signalfd_siginfo info;

    if (read(fd, &info, sizeof info) == sizeof info)
        signals->caught(signals->ctx, &info);
}

sigset_t signals_block(const int *numbers)
{
    sigset_t set;

    sigemptyset(&set);
    for (; *numbers; numbers++)
        sigaddset(&set, *numbers);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    return set;
}

struct signals *signals_new(struct event_base *loop, const int *numbers,
                            void (*caught)(void *ctx, const struct signalfd_siginfo *info), void *ctx)
{
    struct signals *signals = xmalloc(sizeof *signals);
    sigset_t set = signals_block(numbers);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        die_of_errno("watch signals");
    *signals = (struct signals){event_new(loop, fd, EV_READ | EV_PERSIST, on_signal, signals), caught, ctx};
    event_add(signals->event, NULL);
    return signals;
}

void signals_free(struct signals *signals)
{
    if (!signals)
        return;
    int fd = event_get_fd(signals->event);
    event_free(signals->event);
    close(fd);
    free(signals);
}
