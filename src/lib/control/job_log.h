/* The log of a detached job: a private directory on disk, which outlives the job. docs/reports.md has its
 * format.
 *
 *     job.json      what the job is, and how to reach the hosts that have its log
 *     head          touched by the recorder while it lives; executable while the disk is full
 *     output.TERM   what was recorded under one head (output_log.h)
 *     try           the try that was started last, for the head that takes over
 *     killed        the signal of a `tutti kill`, for the same
 *     shown         how far `tutti attach` has shown the output
 *     report.json   the job's report, once it has ended
 *
 * A host that does not share the directory has one with job.json alone, which points to the hosts that do. */
#pragma once

#include <jansson.h>

#include "lib/base/error.h"

enum {
    JOB_LOG_FORMAT = 1
};

#define JOB_LOG_DESCRIPTION "job.json"
#define JOB_LOG_HEAD "head"
#define JOB_LOG_TRY "try"
#define JOB_LOG_KILLED "killed"
#define JOB_LOG_SHOWN "shown"
#define JOB_LOG_REPORT "report.json"
/* In a directory that only points to the log: the job is known to be over. */
#define JOB_LOG_OVER "over"

/* The directory in which commands look for logs: $TUTTI_LOG_DIR, or else one in the user's home. NULL if
 * there is no home. The caller frees it. */
char *job_logs_dir(void);

/* Makes the log's directory with its description. One that lies elsewhere is linked into job_logs_dir(). With
 * `pointer` the log itself is on other hosts. */
bool job_log_create(const char *path, const char *description, bool pointer, struct error *err);
/* Only the link. If this fails, the job is found only where TUTTI_LOG_DIR leads to it. */
void job_log_link(const char *path);
/* For a log whose job never came to be. */
void job_log_remove(const char *path);
/* The path of a file in the log. The caller frees it. */
char *job_log_file(const char *path, const char *name);
bool job_log_has(const char *path, const char *name);
/* Replaces a file in the log, and waits for the disk. Sets errno on failure. */
bool job_log_put(const char *path, const char *name, const void *data, size_t size);
/* A JSON file of the log, or NULL. */
json_t *job_log_load(const char *path, const char *name);

/* Keeps the log's path in a description: as text, and if that loses bytes which are not UTF-8, in hex too. */
void job_log_set_directory(json_t *description, const char *path);
/* That path. The caller frees it. */
char *job_log_directory(const json_t *description);

/* The descriptions of the detached jobs with this id or name, or of all for NULL, the oldest first. Each has
 * "log" added, its directory. */
json_t *job_logs_find(const char *job);
/* The same for the one job that is a launch of its own with this id, without reading the others; or NULL. */
json_t *job_log_of_launch(const char *id);

enum job_log_state {
    JOB_LOG_RUNNING,
    JOB_LOG_FULL, /* it runs, and waits for room on the disk */
    JOB_LOG_ENDED,
    JOB_LOG_LOST,      /* its head is gone, and no other has taken over */
    JOB_LOG_ELSEWHERE, /* only other hosts can tell */
};

enum job_log_state job_log_state(const json_t *description);
/* The report of a job that has ended or is lost. */
json_t *job_log_report(const json_t *description);
