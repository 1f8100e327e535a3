#include "cli/find_jobs.h"

#include <stdio.h>

#include "client/say.h"
#include "lib/control/records.h"
#include "lib/os/loop.h"

enum {
    STACKS_PATIENCE = 25000
};

bool visit_begin(struct visit *visit, struct error *err)
{
    visit->dir = state_dir_open(err);
    visit->loop = visit->dir ? loop_new() : NULL;
    return visit->dir != NULL;
}

void visit_end(struct visit *visit)
{
    state_dir_free(visit->dir);
    event_base_free(visit->loop);
}

struct session *visit_launch(const struct visit *visit, const char *id)
{
    int fd = state_dir_connect_launch(visit->dir, id);

    return fd < 0 ? NULL : session_join(visit->loop, fd);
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

static void ask_launch(const struct visit *visit, const char *id, const Ask *ask, struct visit_jobs *found)
{
    struct session *session = visit_launch(visit, id);
    Answer *answer =
        session ? session_ask(session, ask, clock_now() + (ask->stacks ? STACKS_PATIENCE : VISIT_PATIENCE))
                : NULL;

    for (size_t i = 0; answer && i < answer->n_jobs; i++)
        VEC_PUSH(&found->jobs, wire_copy(answer->jobs[i]));
    if (session && !answer && !session_ended(session)) {
        say("the launcher of %s does not answer: it is stopped, or its host is cut off", id);
        found->unanswered++;
    }
    wire_free(answer);
    session_free(session);
}

struct visit_jobs visit_jobs(const struct visit *visit, const Ask *ask)
{
    json_t *records = ask->job ? records_read(visit->dir) : NULL;
    struct visit_jobs found = {0};
    struct strv ids = {0};

    state_dir_launches(visit->dir, &ids);
    for (size_t i = 0; i < ids.count; i++)
        if (may_have(records, ids.items[i], ask->job))
            ask_launch(visit, ids.items[i], ask, &found);
    if (found.jobs.count)
        qsort(found.jobs.items, found.jobs.count, sizeof(JobStatus *), by_submission);
    strv_clear(&ids);
    json_decref(records);
    return found;
}

void visit_jobs_clear(struct visit_jobs *found)
{
    VEC_EACH (job, &found->jobs)
        wire_free(*job);
    VEC_CLEAR(&found->jobs);
}

void visit_print_json(json_t *json)
{
    char *text = report_format(json);

    fputs(text, stdout);
    free(text);
    json_decref(json);
}

char *visit_word_end(const json_t *record)
{
    const char *name = record_text(record, "name"),
               *detail = record_text(json_object_get(record, "cause"), "detail");

    return xasprintf("job %s%s%s%s ended with status %d%s%s", record_text(record, "job"), *name ? " (" : "",
                     name, *name ? ")" : "", (int)json_integer_value(json_object_get(record, "status")),
                     *detail ? ": " : "", detail);
}
