#include "head/core/retry.h"

#include <stdio.h>

#include "head/core/job.h"

enum {
    QUICK_FAILURE_MS = 5000, /* a try that fails sooner has failed at once */
    FIRST_WAIT_MS = 500,
    LONGEST_WAIT_MS = 30000,
    SUSPECT_BLAMES = 2,
};

/* One quick failure may be chance, and costs no time. */
static msec_t wait_after(uint32_t quick_failures)
{
    msec_t wait = quick_failures < 2 ? 0 : FIRST_WAIT_MS;

    for (; quick_failures > 2 && wait < LONGEST_WAIT_MS; quick_failures--)
        wait *= 2;
    return msec_min(wait, LONGEST_WAIT_MS);
}

struct words retry_plan(struct job *job)
{
    struct retry *retry = &job->retry;
    const struct cause *cause = &job->attempt.cause;
    bool failed = cause->status != 0 && cause->kind != CAUSE__KIND__INTERRUPTED;
    uint32_t node = failed ? cause->node : ID_NONE;
    struct words words = {""};

    retry->blames = node == ID_NONE ? 0 : node == retry->blamed ? retry->blames + 1 : 1;
    retry->blamed = node;
    retry->quick_failures =
        failed && cause->at < retry->began + QUICK_FAILURE_MS ? retry->quick_failures + 1 : 0;
    msec_t wait = wait_after(retry->quick_failures);
    if (wait) {
        retry->wait_until = job->head->now + wait;
        snprintf(words.text, sizeof words.text, " in %.16s, since it keeps failing at once",
                 words_time(wait).text);
    }
    return words;
}

bool retry_holds(const struct job *job)
{
    return job->retry.wait_until || health_is_pending(job);
}

void retry_advance(struct job *job)
{
    health_advance(job);
    if (!job->retry.wait_until || job->attempt.stop != STOP_NONE || job->paused ||
        !head_due(job->head, job->retry.wait_until))
        return;
    job->retry.wait_until = 0;
    job->queued = job->head->now;
    job_hosts_revive(job); /* a daemon may have died meanwhile */
    job->head->reschedule = true;
}

uint32_t retry_suspect(const struct job *job)
{
    return job->retry.blames >= SUSPECT_BLAMES ? job->retry.blamed : ID_NONE;
}
