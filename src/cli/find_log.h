/* What the commands that watch jobs share for detached ones, which are known by their logs. */
#pragma once

#include "lib/base/msec.h"
#include "lib/control/job_log.h"

/* The description of the detached job with this id or name: the newest that runs, or else the newest. NULL if
 * there is none. */
json_t *log_find(const char *job, struct error *err);
/* Whether the job runs, as far as can be told on this host. */
bool log_may_run(const json_t *description);
/* Puts the detached jobs with this id or name among the records (lib/control/records.h), in place of what
 * those say of them: a host that has lost the head cannot know that another has taken over. One that may be
 * running is there as its description, which has "log". */
void log_merge_records(json_t *records, const char *job);
/* The same, with the jobs that are over even if `job` is NULL. */
void log_merge_all_records(json_t *records, const char *job);
/* Waits until the job has ended or is lost, and calls `look`, unless it is NULL, now and again. False if that
 * returns false or the deadline passes first. */
bool log_await_end(const json_t *description, msec_t deadline, bool (*look)(void *ctx), void *ctx);
/* Returns whether it is full. */
bool log_mention_full_disk(const json_t *description);
/* Whether the user has removed a log that was here. */
bool log_is_removed(const json_t *description);
/* For a job whose head has not answered: says so and returns true, unless the job has ended. */
bool log_mention_out_of_reach(const json_t *description);
/* For a log that is on other hosts: runs tutti there with `words`, which end with NULL. Returns the exit
 * status. */
int log_forward(const json_t *description, const char *const *words);
