/* What the commands that watch jobs share: finding the user's launches on this host, and asking them. */
#pragma once

#include <jansson.h>

#include "client/head_link.h"
#include "lib/base/vec.h"

enum {
    ANSWER_TIMEOUT_MS = 5000
};

struct job_finder {
    struct event_base *loop;
    struct state_dir *dir;
};

bool job_finder_begin(struct job_finder *finder, struct error *err);
void job_finder_end(struct job_finder *finder);
/* A link to the launch that has this id, or this job id. It goes over ssh to a detached job that has no
 * socket here. NULL if there is no way. */
struct head_link *job_finder_launch(const struct job_finder *finder, const char *id);

/* By when that launch should have answered. */
msec_t job_finder_deadline(const struct job_finder *finder, const char *id, const Ask *ask);

struct found_jobs {
    VEC(JobStatus *) jobs;  /* the oldest first */
    size_t unanswered;      /* launches; each has been named on standard error */
    struct head_link *link; /* to the launch of one of the jobs; it may have cost a login */
};

/* Asks every launch for its jobs, with a LIST. */
struct found_jobs find_jobs(const struct job_finder *finder, const Ask *ask);
void found_jobs_clear(struct found_jobs *found);
/* The id of the one job that has this id or name, for the caller to free. Otherwise it says why there is
 * none, and `status` is the command's. With an id comes a `link` to its launch, for the caller to free. */
char *find_running_job(const struct job_finder *finder, const char *name, struct head_link **link,
                       int *status);

/* Takes `json`, and prints it. */
void print_json_report(json_t *json);
/* One line on how the job of a record has ended. The caller frees it. */
char *describe_job_end(const json_t *record);
