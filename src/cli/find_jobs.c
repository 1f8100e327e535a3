#include "cli/find_jobs.h"

#include <stdio.h>

#include "cli/find_log.h"
#include "client/diagnostics.h"
#include "detach/reach.h"
#include "lib/base/buf.h"
#include "lib/control/records.h"
#include "lib/os/loop.h"

enum {
    STACKS_TIMEOUT_MS = 25000,
    LOGIN_TIMEOUT_MS = 30000,
};

bool job_finder_begin(struct job_finder *finder, struct error *err)
{
    finder->dir = state_dir_open(err);
    finder->loop = finder->dir ? loop_new() : NULL;
    return finder->dir != NULL;
}

void job_finder_end(struct job_finder *finder)
{
    state_dir_free(finder->dir);
    event_base_free(finder->loop);
}

struct head_link *job_finder_launch(const struct job_finder *finder, const char *id)
{
    int fd = state_dir_connect_launch(finder->dir, id);
    json_t *description = fd < 0 ? job_log_of_launch(id) : NULL;

    if (description && log_may_run(description) && reach_is_possible(description))
        fd = reach_connect(description);
    json_decref(description);
    return fd < 0 ? NULL : head_link_join(finder->loop, fd);
}

msec_t job_finder_deadline(const struct job_finder *finder, const char *id, const Ask *ask)
{
    return clock_now() + (ask->stacks ? STACKS_TIMEOUT_MS : ANSWER_TIMEOUT_MS) +
           (state_dir_answers(finder->dir, id) ? 0 : LOGIN_TIMEOUT_MS);
}

/* Whether the records leave it open that the launch has `job`. A pool has jobs that leave no record. */
static bool may_have(const json_t *records, const char *launch, const char *job)
{
    const json_t *record;
    size_t i;

    json_array_foreach (records, i, record)
        if (strcmp(record_text(record, "job"), launch) == 0)
            return record_is_of(record, job);
    return true;
}

static int by_submission(const void *left, const void *right)
{
    const JobStatus *a = *(JobStatus *const *)left, *b = *(JobStatus *const *)right;
    int64_t later = report_submitted_ms(a) - report_submitted_ms(b);

    return later ? (later < 0 ? -1 : 1) : strverscmp(a->id, b->id);
}

static void ask_launch(const struct job_finder *finder, const char *id, const Ask *ask,
                       struct found_jobs *found)
{
    struct head_link *head_link = job_finder_launch(finder, id);
    Answer *answer = head_link ? head_link_ask(head_link, ask, job_finder_deadline(finder, id, ask)) : NULL;

    for (size_t i = 0; answer && i < answer->n_jobs; i++)
        VEC_PUSH(&found->jobs, wire_copy(answer->jobs[i]));
    if (head_link && !answer && !head_link_ended(head_link)) {
        say("the launcher of %s does not answer: it is stopped, or its host is cut off", id);
        found->unanswered++;
    }
    if (answer && answer->n_jobs && !found->link)
        found->link = head_link;
    else
        head_link_free(head_link);
    wire_free(answer);
}

/* Detached jobs that have no socket here. */
static void ask_elsewhere(const struct job_finder *finder, const Ask *ask, struct found_jobs *found)
{
    json_t *logs = job_logs_find(ask->job), *description;
    size_t i;

    json_array_foreach (logs, i, description) {
        const char *id = record_text(description, "job");

        if (!log_may_run(description))
            continue;
        log_mention_full_disk(description);
        if (state_dir_answers(finder->dir, id))
            continue;
        size_t known = found->jobs.count + found->unanswered;
        ask_launch(finder, id, ask, found);
        if (known == found->jobs.count + found->unanswered)
            found->unanswered += log_mention_out_of_reach(description);
    }
    json_decref(logs);
}

struct found_jobs find_jobs(const struct job_finder *finder, const Ask *ask)
{
    json_t *records = ask->job ? records_read(finder->dir) : NULL;
    struct found_jobs found = {0};
    struct strv ids = {0};

    state_dir_launches(finder->dir, &ids);
    for (size_t i = 0; i < ids.count; i++)
        if (may_have(records, ids.items[i], ask->job))
            ask_launch(finder, ids.items[i], ask, &found);
    ask_elsewhere(finder, ask, &found);
    if (found.jobs.count)
        qsort(found.jobs.items, found.jobs.count, sizeof(JobStatus *), by_submission);
    strv_clear(&ids);
    json_decref(records);
    return found;
}

void found_jobs_clear(struct found_jobs *found)
{
    VEC_EACH (job, &found->jobs)
        wire_free(*job);
    VEC_CLEAR(&found->jobs);
    head_link_free(found->link);
    found->link = NULL;
}

static void say_ambiguous(const struct found_jobs *found, const char *name)
{
    struct buf ids = {0};

    VEC_EACH (job, &found->jobs)
        buf_printf(&ids, " %s", (*job)->id);
    say("%zu jobs are named %s; give one's id:%s", found->jobs.count, name, buf_text(&ids));
    buf_clear(&ids);
}

char *find_running_job(const struct job_finder *finder, const char *name, struct head_link **link,
                       int *status)
{
    struct found_jobs found = find_jobs(finder, &(Ask){WIRE(ask), .job = (char *)name});
    char *id = found.jobs.count == 1 ? xstrdup(found.jobs.items[0]->id) : NULL;

    *status = found.unanswered && !found.jobs.count ? STATUS_TUTTI : STATUS_USAGE;
    if (found.jobs.count > 1)
        say_ambiguous(&found, name);
    else if (!id && !found.unanswered)
        say("no job %s of yours is running on this host; tutti ps lists those that are", name);
    if (id) {
        *link = found.link;
        found.link = NULL;
    }
    found_jobs_clear(&found);
    return id;
}

void print_json_report(json_t *json)
{
    char *text = report_format(json);

    fputs(text, stdout);
    free(text);
    json_decref(json);
}

char *describe_job_end(const json_t *record)
{
    const char *name = record_text(record, "name"),
               *detail = record_text(json_object_get(record, "cause"), "detail");

    return xasprintf("job %s%s%s%s ended with status %d%s%s", record_text(record, "job"), *name ? " (" : "",
                     name, *name ? ")" : "", (int)json_integer_value(json_object_get(record, "status")),
                     *detail ? ": " : "", detail);
}
