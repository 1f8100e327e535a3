#include "tree/launch/slurm_suspension.h"

#include <string.h>

#include "lib/os/loop.h"
#include "tree/launch/child.h"
#include "tree/launch/slurm.h"

enum {
    SQUEUE_TIMEOUT_MS = 20000,
    FIRST_POLL_MS = 1000,
    LONGEST_POLL_MS = 30000,
};

struct suspension {
    struct event_base *loop;
    struct reaper *reaper;
    msec_t allowance;
    void (*suspend_timeouts)(void *ctx, msec_t time);
    void *ctx;
    struct child *query;
    struct timer *again;
    msec_t pause; /* between queries; 0 unless the job was last seen suspended */
    msec_t resumed_at;
    bool suspended;
};

static bool on_line(void *ctx, const char *line)
{
    struct suspension *suspension = ctx;

    suspension->suspended =
        suspension->suspended || strcmp(line, "SUSPENDED") == 0 || strcmp(line, "STOPPED") == 0;
    return true;
}

static void on_end(void *ctx, int status)
{
    struct suspension *suspension = ctx;
    msec_t now = clock_now();

    child_free(suspension->query);
    suspension->query = NULL;
    if (suspension->suspended || (status != 0 && suspension->pause && suspension->pause < LONGEST_POLL_MS)) {
        suspension->pause =
            suspension->pause ? msec_min(2 * suspension->pause, LONGEST_POLL_MS) : FIRST_POLL_MS;
        timer_set(suspension->again, now + suspension->pause);
        suspension->suspend_timeouts(suspension->ctx, MSEC_NEVER);
        return;
    }
    if (suspension->pause)
        suspension->resumed_at = now;
    suspension->pause = 0;
    suspension->suspend_timeouts(suspension->ctx, suspension->resumed_at + suspension->allowance - now);
}

static void ask(void *ctx)
{
    static const struct child_ops ops = {.line = on_line, .ended = on_end};
    struct suspension *suspension = ctx;
    char *job = slurm_job_id();
    struct child_spec spec = {.argv = (char *[]){"squeue", "--noheader", "--format=%T", "--jobs", job, NULL},
                              .in = CHILD_NULL,
                              .out = CHILD_LINES,
                              .fate = CHILD_BOUND};
    struct error err;

    suspension->suspended = false;
    suspension->query =
        job ? child_new(suspension->loop, suspension->reaper, &spec, &ops, suspension, &err) : NULL;
    if (!suspension->query)
        on_end(suspension, -1);
}

struct suspension *suspension_new(struct event_base *loop, struct reaper *reaper, msec_t allowance,
                                  void (*suspend_timeouts)(void *ctx, msec_t time), void *ctx)
{
    struct suspension *suspension = xmalloc(sizeof *suspension);

    *suspension = (struct suspension){.loop = loop,
                                      .reaper = reaper,
                                      .allowance = allowance,
                                      .suspend_timeouts = suspend_timeouts,
                                      .ctx = ctx,
                                      .again = timer_new(loop, ask, suspension),
                                      .resumed_at = clock_now() - allowance};
    return suspension;
}

void suspension_free(struct suspension *suspension)
{
    if (!suspension)
        return;
    child_free(suspension->query);
    timer_free(suspension->again);
    free(suspension);
}

void suspension_check(struct suspension *suspension)
{
    if (suspension->query || suspension->pause)
        return;
    suspension->suspend_timeouts(suspension->ctx, SQUEUE_TIMEOUT_MS);
    ask(suspension);
}
