#include "cli/slurm_report.h"

#include "client/diagnostics.h"

char *slurm_job_describe(const struct slurm_job *job)
{
    if (job->ended)
        return xasprintf("Slurm job %s ended with status %d (%s)", job->label, job->status, job->state);
    if (slurm_job_is(job, "RUNNING"))
        return xasprintf("Slurm job %s runs on %s, but no tutti job runs there now", job->label, job->host);
    if (slurm_job_is(job, "PENDING"))
        return xasprintf("Slurm job %s is pending (%s)", job->label, job->reason);
    return xasprintf("Slurm job %s is %s", job->label, job->state);
}

void slurm_job_say(const struct slurm_job *job, const char *more)
{
    char *line = slurm_job_describe(job);

    say("%s%s", line, more);
    free(line);
}

json_t *slurm_job_report(const struct slurm_job *job)
{
    char *line = slurm_job_describe(job);
    json_t *report = report_of_job(&(JobStatus){
        WIRE(job_status), .id = job->label, .batch_job = job->id, .status = job->status,
        .submitted_ms = job->submitted_ms, .started_ms = job->started_ms, .ended_ms = job->ended_ms,
        .state = job->ended ? JOB_STATUS__STATE__ENDED : JOB_STATUS__STATE__WAITING,
        .waits_for = job->ended ? "" : line});

    free(line);
    return report;
}
