/* The log of a batch: a line of JSON for each result, from which a later run can resume.
 * docs/reports.md has the format. */
#pragma once

#include "cli/batch_tasks.h"

struct batch_log;

/* Opens the log to add to it. Without `resume`, what it shows so far counts no longer, however soon this run
 * ends. NULL on failure. */
struct batch_log *batch_log_open(const char *path, bool resume, struct error *err);
/* Marks the tasks whose success still counts as skipped. Call it once. */
void batch_log_skip_succeeded(struct batch_log *log, struct batch_tasks *tasks);
/* Whether a success that still counts was logged under this number, by whichever command. */
bool batch_log_has_success(const struct batch_log *log, uint32_t number);
/* The first closes the file, so that another process can go on with the second. */
bool batch_log_release(struct batch_log *log, struct error *err);
bool batch_log_reopen(struct batch_log *log, struct error *err);
void batch_log_close(struct batch_log *log);
bool batch_log_add(struct batch_log *log, const struct batch_task *task, const JobStatus *status,
                   struct error *err);
