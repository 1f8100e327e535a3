/* tutti wait: blocks until a job has ended, and exits with its status.
 *
 * The records tell which job is meant, since they need no answer from a launcher that may be stopped. */
#include <signal.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "cli/find_log.h"
#include "client/diagnostics.h"
#include "lib/control/records.h"
#include "lib/os/dir_watch.h"
#include "lib/os/loop.h"

enum {
    POLL_INTERVAL_MS = 1000, /* where the directory's changes are not reported, as on a shared file system */
    MENTION_AFTER_MS = 2000,
    /* `tutti --name N ... & tutti wait N` may look before the new job has its record. */
    NEW_JOB_GRACE_MS = 1000,
    CLOSE_TIMEOUT_S = 3,
};

struct waiter {
    struct job_finder finder;
    const char *job; /* NULL: any */
    bool next, quiet;
    msec_t deadline;
    json_t *old;  /* an object whose keys are the jobs that were over before the wait began */
    json_t *last; /* the last of those, which is the answer unless a new job starts at once; or NULL */
};

static bool is_running(const struct waiter *waiter, const json_t *record)
{
    if (json_object_get(record, "log"))
        return log_may_run(record);
    return !record_has_ended(record) && state_dir_answers(waiter->finder.dir, record_text(record, "job"));
}

/* The first look: the newest job that runs, or the one with that id. */
static json_t *choose_present(struct waiter *waiter, json_t *records)
{
    json_t *record, *running = NULL, *over = NULL;
    size_t i;

    json_array_foreach (records, i, record) {
        const char *id = record_text(record, "job");

        if (!record_is_of(record, waiter->job))
            continue;
        if (is_running(waiter, record)) {
            running = record;
        } else {
            over = record;
            json_object_set_new(waiter->old, id, json_true());
        }
    }
    if (running || !over || !waiter->job || waiter->next)
        return running;
    if (strcmp(record_text(over, "job"), waiter->job) == 0)
        return over;
    waiter->last = json_incref(over);
    return NULL;
}

/* Later looks: the first job to have come since, even if it is over already. */
static json_t *choose_next(const struct waiter *waiter, json_t *records)
{
    json_t *record, *first = NULL;
    size_t i;

    json_array_foreach (records, i, record)
        if (record_is_of(record, waiter->job) && !json_object_get(waiter->old, record_text(record, "job")) &&
            (!first || record_time_ms(record, "submitted") < record_time_ms(first, "submitted")))
            first = record;
    return first;
}

static json_t *choose(struct waiter *waiter, bool first_look)
{
    json_t *records = records_read(waiter->finder.dir);

    log_merge_records(records, waiter->job);
    json_t *chosen = json_incref(first_look ? choose_present(waiter, records) : choose_next(waiter, records));

    json_decref(records);
    if (!chosen && !waiter->last && waiter->job &&
        state_dir_answers(waiter->finder.dir, waiter->job)) /* a line of a batch has no record */
        chosen = json_pack("{ss}", "job", waiter->job);
    return chosen;
}

static void say_awaited(const struct waiter *waiter)
{
    if (!waiter->job)
        say("no job of yours is running on this host; waiting for one to start");
    else
        say("no job %s of yours is running on this host; waiting for it to start", waiter->job);
}

static void say_which_run(const json_t *record)
{
    bool ended = record_has_ended(record);
    msec_t age = clock_wall() - record_time_ms(record, ended ? "ended" : "started");

    say("no job %s is running; answering for its last run, job %s, which %s %s ago",
        record_text(record, "name"), record_text(record, "job"), ended ? "ended" : "started",
        words_time(age > 0 ? age : 0).text);
}

/* The record of the job that is meant, or NULL when the time is up. */
static json_t *await_record(struct waiter *waiter)
{
    int additions = dir_additions_open(waiter->finder.dir->path, false);
    msec_t mention = waiter->quiet ? MSEC_NEVER : clock_now() + MENTION_AFTER_MS;

    json_t *record = choose(waiter, true);
    msec_t deadline = msec_min(waiter->deadline, waiter->last ? clock_now() + NEW_JOB_GRACE_MS : MSEC_NEVER);
    for (msec_t now = clock_now(); !record && now < deadline; now = clock_now()) {
        if (now >= mention) {
            say_awaited(waiter);
            mention = MSEC_NEVER;
        }
        dir_additions_await(msec_min(msec_min(deadline, mention) - now, POLL_INTERVAL_MS));
        record = choose(waiter, false);
    }
    close(additions);
    if (!record && waiter->last && !waiter->quiet)
        say_which_run(waiter->last);
    return record ? record : json_incref(waiter->last);
}

static json_t *final_record(const struct waiter *waiter, const char *id)
{
    json_t *records = records_read(waiter->finder.dir), *found = json_incref(records_end_of(records, id));

    json_decref(records);
    return found;
}

/* A launch of one job closes its link once its hosts have cleaned up, which the caller should find done. */
static void await_close(struct event_base *loop, const struct head_link *head_link)
{
    event_base_loopexit(loop, &(struct timeval){.tv_sec = CLOSE_TIMEOUT_S});
    while (!head_link_ended(head_link) && !event_base_got_exit(loop))
        event_base_loop(loop, EVLOOP_ONCE);
}

/* The report of the job's end, or NULL when the time is up. */
static json_t *await_end(const struct waiter *waiter, const json_t *record)
{
    if (json_object_get(record, "log") && !log_await_end(record, waiter->deadline, NULL, NULL))
        return NULL;
    if (json_object_get(record, "log") && !log_is_removed(record))
        return job_log_report(record);
    const char *id = record_text(record, "job");
    struct head_link *head_link = job_finder_launch(&waiter->finder, id);
    Ask ask = {WIRE(ask), .what = ASK__WHAT__WAIT, .job = (char *)id};
    Answer *answer = head_link ? head_link_ask(head_link, &ask, waiter->deadline) : NULL;
    const char *detail = !head_link ? "" : answer ? answer->error : head_link_ended(head_link);
    json_t *end = answer && answer->n_jobs ? report_of_job(answer->jobs[0]) : final_record(waiter, id);

    if (!end && detail)
        end = record_of_loss(record, detail);
    if (answer && strcmp(answer->id, id) == 0)
        await_close(waiter->finder.loop, head_link);
    wire_free(answer);
    head_link_free(head_link);
    return end;
}

static int tell_end(json_t *end, bool as_json)
{
    int status = (int)json_integer_value(json_object_get(end, "status"));

    if (status) {
        char *line = describe_job_end(end);

        say("%s", line);
        free(line);
    }
    if (as_json)
        print_json_report(json_incref(end));
    return status;
}

static void end_wait(int signo)
{
}

/* For a detached job whose log is on other hosts. */
static int wait_elsewhere(const json_t *description, const struct command *command)
{
    char *timeout = xasprintf("--timeout=%.3f", (double)command->timeout / 1000);
    msec_t deadline = command->timeout ? clock_now() + command->timeout : MSEC_NEVER;

    /* The other host keeps the time too, but may be lost meanwhile. */
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = end_wait}, NULL);
    alarm(command->timeout ? command->timeout / 1000 + CLOSE_TIMEOUT_S : 0);
    int status = log_forward(description, (const char *[]){"wait", timeout, record_text(description, "job"),
                                                           command->json ? "--json" : NULL, NULL});

    if (status == STATUS_TUTTI && clock_now() > deadline) {
        say("the time is up: the host with the log of job %s does not answer",
            record_text(description, "job"));
        status = STATUS_TIMEOUT;
    }
    if (status != STATUS_TIMEOUT && status != STATUS_TUTTI)
        job_log_put(record_text(description, "log"), JOB_LOG_OVER, "", 0);
    free(timeout);
    return status;
}

static int wait_here(const struct waiter *waiter, json_t *record, const struct command *command)
{
    json_t *end = !record || record_has_ended(record) ? json_incref(record) : await_end(waiter, record);
    int status = end ? tell_end(end, command->json) : STATUS_TIMEOUT;

    if (!end && record)
        say("the time is up: job %s still runs after %s", record_text(record, "job"),
            words_time(command->timeout).text);
    else if (!end)
        say("the time is up: no job%s%s has started in %s", waiter->job ? " " : "",
            waiter->job ? waiter->job : "", words_time(command->timeout).text);
    json_decref(end);
    return status;
}

int verb_wait(struct command *command)
{
    struct waiter waiter = {.job = command->target,
                            .next = command->next,
                            .quiet = command->quiet,
                            .deadline = command->timeout ? clock_now() + command->timeout : MSEC_NEVER};
    struct error err = {0};

    if (!job_finder_begin(&waiter.finder, &err))
        return say_error(&err, STATUS_TUTTI);
    waiter.old = json_object();
    json_t *record = await_record(&waiter);
    bool elsewhere = json_object_get(record, "log") && job_log_state(record) == JOB_LOG_ELSEWHERE;
    int status = elsewhere ? wait_elsewhere(record, command) : wait_here(&waiter, record, command);
    json_decref(record);
    json_decref(waiter.old);
    json_decref(waiter.last);
    job_finder_end(&waiter.finder);
    return status;
}
