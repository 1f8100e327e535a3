/* The log of a batch: a line of JSON for each result, from which a later run can resume.
 * docs/pools.md has the format. */
#pragma once

#include "cli/batch_file.h"

struct batch_log;

/* Opens the log to add to it. With `resume`, marks the lines that it shows to have succeeded as skipped.
 * NULL on failure. */
struct batch_log *batch_log_open(const char *path, bool resume, struct batch_file *file, struct error *err);
void batch_log_close(struct batch_log *log);
bool batch_log_add(struct batch_log *log, const struct batch_line *line, const JobStatus *status,
                   struct error *err);
