/* Asks Slurm about the user's jobs, and runs commands in them, from a host that need not be one of theirs. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/base/vec.h"

/* A Slurm job, a task of an array, or all of an array's tasks that are still pending. Texts may be empty. */
struct slurm_job {
    char *label;                                /* as squeue shows it: 17, 17_3 or 17_[4-9] */
    char *id;                                   /* its SLURM_JOB_ID */
    char *state, *reason;                       /* in Slurm's words */
    char *host;                                 /* that runs its script, or its first */
    char *files[2];                             /* of a batch job's standard output and error */
    int64_t submitted_ms, started_ms, ended_ms; /* since 1970; 0 where Slurm does not say */
    bool ended;
    int status; /* as a shell would give it; not 0 unless the job has completed */
};

struct slurm_jobs {
    VEC(struct slurm_job) list;
};

enum slurm_answer {
    SLURM_FOUND,
    SLURM_UNKNOWN_JOB, /* or another user's */
    SLURM_ABSENT,      /* this host has no Slurm */
    SLURM_FAILED,      /* sets the error */
};

/* Whether `text` has the form 17 or 17_3. */
bool slurm_is_job_id(const char *text);
/* Whether this command runs in that Slurm job. */
bool slurm_is_own_job(const char *id);
bool slurm_job_is(const struct slurm_job *job, const char *state);
/* Fills a zeroed list with the job, or with the tasks of the array, that has this id. */
enum slurm_answer slurm_query(const char *id, struct slurm_jobs *jobs, struct error *err);
/* Replaces `jobs` with what Slurm says now, but keeps those that it has forgotten since they ended. A
 * controller that does not answer is no news. False if the jobs have gone without a word on their end. */
bool slurm_refresh(const char *id, struct slurm_jobs *jobs);
/* Cancels a pending job or task, or those tasks of an array that are pending. */
bool slurm_cancel_pending(const char *id, struct error *err);
void slurm_jobs_clear(struct slurm_jobs *jobs);
/* Runs `words` on the host of a running job, in a step that takes nothing from its others. Returns the exit
 * status, and in `texts` the standard output and error, which the caller frees. */
int slurm_run_in_job(const struct slurm_job *job, const struct strv *words, char *texts[2]);
