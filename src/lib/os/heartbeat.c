#include "lib/os/heartbeat.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "lib/os/loop.h"

enum {
    LONGEST_INTERVAL = 5000
};

/* It lies in memory that both processes share. Only `beats` is the child's to write. */
struct pulse {
    atomic_uint beats;
    unsigned beats_seen;
    msec_t patience, start_time, checked, still;
};

struct pulse *pulse_new(msec_t patience, msec_t start_time)
{
    struct pulse *pulse =
        mmap(NULL, sizeof *pulse, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (pulse == MAP_FAILED)
        die_of_errno("map memory");
    pulse->patience = patience;
    pulse->start_time = start_time;
    pulse->checked = clock_now();
    return pulse;
}

void pulse_free(struct pulse *pulse)
{
    munmap(pulse, sizeof *pulse);
}

msec_t pulse_interval(const struct pulse *pulse)
{
    return msec_min(pulse->patience / 4, LONGEST_INTERVAL);
}

static void beat(evutil_socket_t fd, short what, void *arg)
{
    ((struct pulse *)arg)->beats++;
}

struct event *pulse_drive(struct pulse *pulse, struct event_base *loop)
{
    struct event *timer = event_new(loop, -1, EV_PERSIST, beat, pulse);
    msec_t interval = pulse_interval(pulse);

    event_add(timer, &(struct timeval){interval / 1000, interval % 1000 * 1000});
    event_active(timer, EV_TIMEOUT, 0);
    return timer;
}

bool pulse_has_failed(struct pulse *pulse, msec_t now)
{
    msec_t step = msec_min(now - pulse->checked, pulse_interval(pulse));
    unsigned beats = pulse->beats;

    pulse->checked = now;
    if (beats != pulse->beats_seen)
        pulse->still = 0;
    else
        pulse->still += step;
    pulse->beats_seen = beats;
    return pulse->still >= pulse->patience + (beats ? 0 : pulse->start_time);
}
