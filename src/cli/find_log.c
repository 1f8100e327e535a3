#include "cli/find_log.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/diagnostics.h"
#include "detach/reach.h"
#include "lib/control/records.h"
#include "lib/os/dir_watch.h"
#include "lib/os/loop.h"

enum {
    /* A shared file system reports no changes, so the log is looked at again, and less often the longer
     * nothing ends. */
    FIRST_INTERVAL_MS = 10,
    LONGEST_INTERVAL_MS = 100,
    LONGEST_UNWATCHED_INTERVAL_MS = 500,
    REPORT_DELAY_MS = 300, /* from the end of a head to the report in its log */
};

bool log_may_run(const json_t *description)
{
    enum job_log_state state = job_log_state(description);

    if (state == JOB_LOG_ELSEWHERE)
        return !job_log_has(record_text(description, "log"), JOB_LOG_OVER);
    return state == JOB_LOG_RUNNING || state == JOB_LOG_FULL;
}

json_t *log_find(const char *job, struct error *err)
{
    json_t *found = job_logs_find(job), *chosen = NULL;

    for (size_t i = json_array_size(found); !chosen && i--;)
        if (log_may_run(json_array_get(found, i)))
            chosen = json_array_get(found, i);
    chosen = json_incref(chosen ? chosen : json_array_get(found, json_array_size(found) - 1));
    json_decref(found);
    if (chosen && json_integer_value(json_object_get(chosen, "format")) == JOB_LOG_FORMAT)
        return chosen;
    char *dir = job_logs_dir();
    if (chosen)
        error_set(err, "the log of job %s has a format that this version of tutti does not know", job);
    else
        error_set(err, "you have no detached job %s with a log in %s", job, dir ? dir : "your home");
    if (!chosen)
        error_hint(err,
                   "only a job that was started with --detach has one; TUTTI_LOG_DIR says where to look");
    json_decref(chosen);
    free(dir);
    return NULL;
}

static int64_t last_time(const json_t *record)
{
    return record_time_ms(record, record_has_ended(record) ? "ended" : "submitted");
}

/* Takes `record`, and puts it in place of `old`, which may be NULL. */
static void merge_one(json_t *records, const json_t *old, json_t *record)
{
    size_t at = 0;

    for (size_t i = json_array_size(records); old && i--;)
        if (json_array_get(records, i) == old)
            json_array_remove(records, i);
    for (size_t end = json_array_size(records); at < end;) {
        size_t middle = (at + end) / 2;

        if (last_time(json_array_get(records, middle)) <= last_time(record))
            at = middle + 1;
        else
            end = middle;
    }
    json_array_insert_new(records, at, record);
}

static void merge_logs(json_t *records, const char *job, bool past)
{
    json_t *found = job_logs_find(job), *by_id = json_object(), *record, *description;
    size_t i;

    json_array_foreach (records, i, record)
        json_object_set(by_id, record_text(record, "job"), record);
    json_array_foreach (found, i, description) {
        enum job_log_state state = job_log_state(description);
        const json_t *old = json_object_get(by_id, record_text(description, "job"));

        if (state == JOB_LOG_ELSEWHERE && record_has_ended(old))
            continue;
        if (state == JOB_LOG_RUNNING || state == JOB_LOG_FULL || state == JOB_LOG_ELSEWHERE)
            merge_one(records, old, json_incref(description));
        else if (past)
            merge_one(records, old, job_log_report(description));
    }
    json_decref(by_id);
    json_decref(found);
}

void log_merge_records(json_t *records, const char *job)
{
    merge_logs(records, job, job != NULL); /* a user may have thousands */
}

void log_merge_all_records(json_t *records, const char *job)
{
    merge_logs(records, job, true);
}

bool log_mention_full_disk(const json_t *description)
{
    if (job_log_state(description) != JOB_LOG_FULL)
        return false;
    say("the disk with the log of job %s (%s) is full, and the job waits for room there",
        record_text(description, "job"), record_text(description, "directory"));
    return true;
}

bool log_is_removed(const json_t *description)
{
    return !job_log_has(record_text(description, "log"), JOB_LOG_HEAD);
}

bool log_mention_out_of_reach(const json_t *description)
{
    const char *id = record_text(description, "job"), *host = record_text(description, "launcher");

    log_await_end(description, clock_now() + REPORT_DELAY_MS, NULL, NULL);
    if (!log_may_run(description))
        return false;
    if (*record_text(description, "batch_job"))
        say("job %s runs from %s; ask there, or give the id of its Slurm job, %s", id, host,
            record_text(description, "batch_job"));
    else if (!json_array_size(json_object_get(description, "hosts")))
        say("job %s runs from %s; ask there, or on another of its hosts", id, host);
    else
        say("cannot reach the head of job %s, which was last on %s%s", id, host,
            json_is_true(json_object_get(description, "takeover")) ? "; another host may be taking over"
                                                                   : "");
    return true;
}

bool log_await_end(const json_t *description, msec_t deadline, bool (*look)(void *ctx), void *ctx)
{
    msec_t interval = FIRST_INTERVAL_MS;
    int additions =
        dir_additions_open(record_text(description, "log"), look != NULL); /* such as the report */
    bool told_full = false;
    enum job_log_state state;

    while ((state = job_log_state(description)) == JOB_LOG_RUNNING || state == JOB_LOG_FULL) {
        if ((look && !look(ctx)) || clock_now() >= deadline)
            break;
        told_full = state == JOB_LOG_FULL && (told_full || log_mention_full_disk(description));
        dir_additions_await(msec_min(interval, msec_max(deadline - clock_now(), 0)));
        interval =
            msec_min(interval + interval / 8, look ? LONGEST_INTERVAL_MS : LONGEST_UNWATCHED_INTERVAL_MS);
    }
    close(additions);
    return state != JOB_LOG_RUNNING && state != JOB_LOG_FULL;
}

int log_forward(const json_t *description, const char *const *words)
{
    if (reach_is_possible(description))
        return reach_run(description, words);
    say("the log of job %s is not on this host, but on %s", record_text(description, "job"),
        record_text(description, "launcher"));
    return STATUS_TUTTI;
}
