#include "lib/os/boot_clock.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "lib/base/mem.h"

struct boot_timer {
    struct event *event; /* owns the descriptor */
    void (*expired)(void *ctx);
    void *ctx;
};

msec_t boot_clock_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_BOOTTIME, &now);
    return (msec_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void on_expiry(evutil_socket_t fd, short what, void *arg)
{
    struct boot_timer *timer = arg;
    uint64_t count;

    if (read(fd, &count, sizeof count) > 0)
        timer->expired(timer->ctx);
}

struct boot_timer *boot_timer_new(struct event_base *loop, void (*expired)(void *ctx), void *ctx)
{
    struct boot_timer *timer = xmalloc(sizeof *timer);
    int fd = timerfd_create(CLOCK_BOOTTIME, TFD_NONBLOCK | TFD_CLOEXEC);

    if (fd < 0)
        die_of_errno("make a timer");
    *timer = (struct boot_timer){event_new(loop, fd, EV_READ | EV_PERSIST, on_expiry, timer), expired, ctx};
    event_add(timer->event, NULL);
    return timer;
}

void boot_timer_free(struct boot_timer *timer)
{
    if (!timer)
        return;
    int fd = event_get_fd(timer->event);
    event_free(timer->event);
    close(fd);
    free(timer);
}

void boot_timer_set(struct boot_timer *timer, msec_t deadline)
{
    struct itimerspec when = {0};

    if (deadline != MSEC_NEVER) /* the extra nanosecond keeps a deadline of 0 from turning it off */
        when.it_value = (struct timespec){deadline / 1000, deadline % 1000 * 1000000 + 1};
    timerfd_settime(event_get_fd(timer->event), TFD_TIMER_ABSTIME, &when, NULL);
}
