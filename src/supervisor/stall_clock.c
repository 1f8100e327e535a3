#include "supervisor/stall_clock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "supervisor/job_dirs.h"

enum {
    LOOKS_PER_TIMEOUT = 4,
    MIN_INTERVAL_MS = 50,
    OVERSLEPT_MS = 2000,
};

void stall_clock_clear(struct stall_clock *clock)
{
    free(clock->heartbeat);
    *clock = (struct stall_clock){0};
}

/* Any way to touch, write or replace a file sets its change time. */
static bool heartbeat_was_touched(struct stall_clock *clock)
{
    struct timespec before = clock->touched;
    struct stat info;

    if (stat(clock->heartbeat, &info) != 0)
        return false;
    clock->touched = info.st_ctim;
    return info.st_ctim.tv_sec != before.tv_sec || info.st_ctim.tv_nsec != before.tv_nsec;
}

bool stall_clock_start(struct stall_clock *clock, struct supervised_world *world, msec_t now,
                       struct error *err)
{
    stall_clock_clear(clock);
    clock->timeout = (msec_t)world->start->spec->stall_timeout_ms;
    if (!clock->timeout)
        return true;
    clock->progress = clock->last_look = clock->next_look = now;
    /* In /dev/shm, where a touch cannot block, and which containers usually share. */
    clock->heartbeat = xasprintf("%s/heartbeat", world->job->shm);
    env_putf(&world->env, "TUTTI_HEARTBEAT=%s", clock->heartbeat);
    if (!supervisor_job_make_dirs(world->job, err))
        return false;
    int fd = open(clock->heartbeat, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
    heartbeat_was_touched(clock);
    return true;
}

/* A look that is late means that the whole host was suspended, as Slurm does. */
static void forgive_suspension(struct stall_clock *clock, msec_t now)
{
    if (now > clock->next_look + OVERSLEPT_MS)
        clock->progress = now;
}

bool stall_clock_look(struct stall_clock *clock, bool held, msec_t now)
{
    if (!clock->timeout)
        return false;
    if (heartbeat_was_touched(clock)) {
        msec_t age = clock_wall() - (clock->touched.tv_sec * 1000 + clock->touched.tv_nsec / 1000000);

        /* The time of day may have been set meanwhile. */
        clock->progress = msec_max(msec_max(clock->progress, clock->last_look), now - msec_max(age, 0));
    }
    forgive_suspension(clock, now);
    if (held || clock->held) /* a hold may have lasted until just now */
        clock->progress = now;
    clock->held = held;
    clock->last_look = now;
    return now - clock->progress >= clock->timeout;
}

msec_t stall_clock_next_look(struct stall_clock *clock, msec_t now, msec_t interval)
{
    forgive_suspension(clock, now);
    msec_t left = clock->progress + clock->timeout - now;

    if (clock->timeout)
        interval = msec_min(interval, msec_max(clock->timeout / LOOKS_PER_TIMEOUT, MIN_INTERVAL_MS));
    if (clock->timeout && left > 0)
        interval = msec_min(interval, left);
    clock->next_look = now + interval;
    return clock->next_look;
}
