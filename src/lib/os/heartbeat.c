#include "lib/os/heartbeat.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/os/loop.h"
#include "lib/os/procfs.h"

enum {
    LONGEST_INTERVAL_MS = 5000
};

/* It lies in memory that both processes share. */
struct heartbeat {
    pid_t parent;
    msec_t timeout, start_time;
    /* The child writes these, */
    atomic_uint beats;
    unsigned checks_seen;
    msec_t parent_still;
    /* and the parent these. */
    atomic_uint checks;
    unsigned beats_seen;
    msec_t checked, still;
};

struct heartbeat *heartbeat_new(msec_t timeout, msec_t start_time)
{
    struct heartbeat *heartbeat =
        mmap(NULL, sizeof *heartbeat, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (heartbeat == MAP_FAILED)
        die_of_errno("map memory");
    heartbeat->parent = getpid();
    heartbeat->timeout = timeout;
    heartbeat->start_time = start_time;
    heartbeat->checked = clock_now();
    return heartbeat;
}

void heartbeat_free(struct heartbeat *heartbeat)
{
    munmap(heartbeat, sizeof *heartbeat);
}

msec_t heartbeat_interval(const struct heartbeat *heartbeat)
{
    return msec_min(heartbeat->timeout / 4, LONGEST_INTERVAL_MS);
}

static void beat(evutil_socket_t fd, short what, void *arg)
{
    ((struct heartbeat *)arg)->beats++;
}

struct event *heartbeat_drive(struct heartbeat *heartbeat, struct event_base *loop)
{
    struct event *timer = event_new(loop, -1, EV_PERSIST, beat, heartbeat);
    msec_t interval = heartbeat_interval(heartbeat);

    event_add(timer, &(struct timeval){interval / 1000, interval % 1000 * 1000});
    event_active(timer, EV_TIMEOUT, 0);
    return timer;
}

bool heartbeat_has_failed(struct heartbeat *heartbeat, msec_t now)
{
    msec_t step = msec_min(now - heartbeat->checked, heartbeat_interval(heartbeat));
    unsigned beats = heartbeat->beats;

    heartbeat->checks++;
    heartbeat->checked = now;
    if (beats != heartbeat->beats_seen)
        heartbeat->still = 0;
    else
        heartbeat->still += step;
    heartbeat->beats_seen = beats;
    return heartbeat->still >= heartbeat->timeout + (beats ? 0 : heartbeat->start_time);
}

pid_t heartbeat_hung_parent(struct heartbeat *heartbeat)
{
    unsigned checks = heartbeat->checks;
    struct procfs_stat parent;
    bool still = checks == heartbeat->checks_seen && getppid() == heartbeat->parent &&
                 procfs_stat(heartbeat->parent, &parent) && !parent.paused;

    heartbeat->checks_seen = checks;
    heartbeat->parent_still = still ? heartbeat->parent_still + heartbeat_interval(heartbeat) : 0;
    return heartbeat->parent_still >= 2 * heartbeat->timeout ? heartbeat->parent : 0;
}
