/* The log of a batch: a line of JSON for each result, from which a later run can resume.
 * docs/pools.md has the format. */
#pragma once

#include "cli/batch_file.h"

struct batch_log;

/* Opens the log to add to it. Without `resume`, what it shows so far counts no longer, however soon this run
 * ends. NULL on failure. */
struct batch_log *batch_log_open(const char *path, bool resume, struct error *err);
/* Marks the lines whose success still counts as skipped. */
void batch_log_skip_succeeded(struct batch_log *log, struct batch_file *file);
void batch_log_close(struct batch_log *log);
bool batch_log_add(struct batch_log *log, const struct batch_line *line, const JobStatus *status,
                   struct error *err);
