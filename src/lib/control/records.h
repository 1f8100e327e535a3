/* The records of the last jobs, in the state directory, by which `tutti wait` finds a job at any time. */
#pragma once

#include "lib/control/report.h"
#include "lib/control/state_dir.h"

enum {
    RECORDS_KEPT = 100
};

/* Records a job as running or as ended, and removes the oldest records. A record that cannot be written is
 * done without: the job matters more. */
void records_keep(const struct state_dir *dir, const JobStatus *status);

/* An array of the records as reports, the oldest first; each job once, by its end if it has ended. */
json_t *records_read(const struct state_dir *dir);
/* Whether `record` is of the job with this id or name, or in the Slurm job with this id. NULL means any. */
bool record_is_of(const json_t *record, const char *job);
bool record_has_ended(const json_t *record);
/* The record of that job's end, which is borrowed from `records`; or NULL. */
json_t *records_end_of(const json_t *records, const char *id);
/* A text field of a record, or "". */
const char *record_text(const json_t *record, const char *key);
/* "submitted", "started" or "ended", in milliseconds since 1970; 0 where it is null. */
int64_t record_time_ms(const json_t *record, const char *key);
/* The report of a job whose launcher is gone, from its last record. `detail` says how, or is empty. */
json_t *record_of_loss(const json_t *record, const char *detail);
