/* A job's events as JSON: in its report, and one on each line of --events FILE. docs/reports.md has the
 * format. */
#pragma once

#include <jansson.h>

#include "lib/base/error.h"
#include "lib/wire/msg.h"

enum {
    EVENTS_FORMAT = 1
};

/* As a report has it. */
json_t *event_to_json(const JobEvent *event);
/* With its newline. `job` is the id, and may be NULL. The caller frees the result. */
char *event_to_line(const JobEvent *event, const char *job, const JobSpec *spec);
/* Whether the file can be appended to, and holds nothing but JSON so far. A new one is made. An empty `path`
 * is fine. */
bool events_can_append(const char *path, struct error *err);
/* The last event of a job whose head could not tell of its end. Borrows `why`. */
JobEvent event_of_lost_head(const char *why, int status);
/* Writes that event for a job that has no client either. It may block, and failures go untold. */
void events_append_end(const JobSpec *spec, const char *job, const char *why, int status);
