/* What the commands that watch jobs share: finding the user's launches on this host, and asking them. */
#pragma once

#include <jansson.h>

#include "client/head_link.h"
#include "lib/base/vec.h"

enum {
    VISIT_PATIENCE = 5000
};

struct visit {
    struct event_base *loop;
    struct state_dir *dir;
};

bool visit_begin(struct visit *visit, struct error *err);
void visit_end(struct visit *visit);
/* A session with the launch that has this id, or this job id. NULL if none of its sockets answers. */
struct session *visit_launch(const struct visit *visit, const char *id);

struct visit_jobs {
    VEC(JobStatus *) jobs; /* the oldest first */
    size_t unanswered;     /* launches; each has been named on standard error */
};

/* Asks every launch for its jobs, with a LIST. */
struct visit_jobs visit_jobs(const struct visit *visit, const Ask *ask);
void visit_jobs_clear(struct visit_jobs *found);

/* Takes `json`, and prints it. */
void visit_print_json(json_t *json);
/* One line on how the job of a record has ended. The caller frees it. */
char *visit_word_end(const json_t *record);
