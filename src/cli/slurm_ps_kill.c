#include "cli/slurm_ps_kill.h"

#include <stdio.h>

#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "cli/slurm_report.h"
#include "client/diagnostics.h"

/* The command that srun runs prints its status last, after this word: srun would add its own complaint to any
 * status but 0. */
#define STATUS_MARK "@tutti-status "

enum {
    NO_TUTTI_JOB = -1
};

/* Runs the command as usual, for another JOB. */
static int run_verb_on(struct command *command, char *target)
{
    struct command narrowed = *command;

    narrowed.target = target;
    return command->verb == VERB_PS ? verb_ps(&narrowed) : verb_kill(&narrowed);
}

/* For the tutti jobs in the Slurm job `id` that can be reached from this host. With `reports`, ps adds them
 * there. Returns the exit status, or NO_TUTTI_JOB. */
static int act_here(struct command *command, char *id, json_t *reports)
{
    struct job_finder finder;
    struct error err = {0};

    if (!job_finder_begin(&finder, &err))
        return say_error(&err, STATUS_TUTTI);
    struct found_jobs found = find_jobs(&finder, &(Ask){WIRE(ask), .job = id, .samples = reports != NULL,
                                                        .stacks = reports && command->stacks});
    for (size_t i = found.jobs.count; i--;) { /* in another Slurm job on this host, one may have that name */
        if (strcmp(found.jobs.items[i]->batch_job, id) != 0) {
            wire_free(found.jobs.items[i]);
            VEC_REMOVE(&found.jobs, i);
        }
    }
    int status = found.unanswered ? STATUS_TUTTI : found.jobs.count ? 0 : NO_TUTTI_JOB;

    if (command->verb == VERB_PS && !reports && found.jobs.count)
        status = run_verb_on(command, id);
    VEC_EACH (job, &found.jobs) {
        int own = command->verb == VERB_KILL ? run_verb_on(command, (*job)->id) : 0;

        if (reports)
            json_array_append_new(reports, report_of_job(*job));
        status = status ? status : own;
    }
    found_jobs_clear(&found);
    job_finder_end(&finder);
    return status;
}

int slurm_serve_login_node(struct command *command)
{
    json_t *reports = command->json ? json_array() : NULL;
    int status = act_here(command, command->target, reports);

    if (reports)
        print_json_report(reports);
    fflush(stdout);
    fprintf(stderr, STATUS_MARK "%d\n", status);
    return 0;
}

static void add_words(struct strv *words, const struct command *command, const char *id)
{
    char *program = realpath("/proc/self/exe", NULL);

    strv_split(words, "/bin/sh -c", " ");
    strv_add(words, "t=$0; test -x \"$t\" || t=tutti; " IN_JOB_VARIABLE "=1 exec \"$t\" \"$@\"");
    strv_take(words, program ? program : xstrdup("tutti"));
    strv_add(words, command->verb == VERB_PS ? "ps" : "kill");
    if (command->json)
        strv_add(words, "--json");
    if (command->stacks)
        strv_add(words, "--stacks");
    if (command->signal)
        strv_addf(words, "--signal=%d", command->signal);
    strv_add(words, id);
}

static bool has_stopped_running(const struct slurm_job *job)
{
    struct slurm_jobs now = {0};
    struct error ignored;
    bool stopped =
        slurm_query(job->label, &now, &ignored) == SLURM_FOUND && !slurm_job_is(now.list.items, "RUNNING");

    slurm_jobs_clear(&now);
    return stopped;
}

/* As act_here(), on the job's own host. */
static int act_in_job(const struct command *command, const struct slurm_job *job, json_t *reports)
{
    struct strv words = {0};
    char *texts[2];

    add_words(&words, command, job->id);
    int status = slurm_run_in_job(job, &words, texts);
    char *mark = strstr(texts[1], STATUS_MARK);
    if (mark) {
        json_t *found = reports ? json_loads(texts[0] + strcspn(texts[0], "["), 0, NULL) : NULL;

        status = (int)strtol(mark + strlen(STATUS_MARK), NULL, 10);
        fprintf(stderr, "%.*s", (int)(mark - texts[1]), texts[1]);
        fputs(reports ? "" : texts[0], stdout);
        json_array_extend(reports, found);
        json_decref(found);
    } else if (has_stopped_running(job)) { /* and has taken the step along, as a kill may make it */
        say("Slurm job %s has just ended", job->label);
        status = 0;
    } else {
        say("cannot run tutti on %s in Slurm job %s: srun exited with status %d\n%s", job->host, job->label,
            status, texts[1]);
        status = STATUS_TUTTI;
    }
    free(texts[0]);
    free(texts[1]);
    strv_clear(&words);
    return status;
}

static int act_on_job(struct command *command, const struct slurm_job *job, json_t *reports)
{
    /* A batch script runs on the job's host, and the command of a salloc may well run here. */
    bool may_be_here = !job->ended && (!*job->files[0] || slurm_is_own_job(job->id));
    int status = may_be_here ? act_here(command, job->id, reports) : NO_TUTTI_JOB;

    if (status == NO_TUTTI_JOB && slurm_job_is(job, "RUNNING"))
        status = act_in_job(command, job, reports);
    if (status != NO_TUTTI_JOB)
        return status;
    if (command->verb == VERB_KILL) {
        slurm_job_say(job, job->ended ? "" : "; scancel ends the Slurm job itself");
        return job->ended ? NO_TUTTI_JOB : STATUS_USAGE;
    }
    char *line = slurm_job_describe(job);
    if (reports)
        json_array_append_new(reports, slurm_job_report(job));
    else
        puts(line);
    free(line);
    return 0;
}

/* That some of an array's tasks have ended already is no failure of kill. `worst` is the status so
 * far, or NO_TUTTI_JOB. */
static int act_on_jobs(struct command *command, const struct slurm_jobs *jobs, int worst)
{
    json_t *reports = command->json ? json_array() : NULL;

    VEC_EACH (job, &jobs->list) {
        if (command->verb == VERB_PS && !reports && jobs->list.count > 1 && slurm_job_is(job, "RUNNING"))
            printf("Slurm job %s:\n", job->label);
        int status = act_on_job(command, job, reports);
        worst = status > worst ? status : worst;
    }
    if (reports)
        print_json_report(json_pack("{so}", "jobs", reports));
    return worst == NO_TUTTI_JOB ? STATUS_USAGE : worst;
}

static bool has_pending(const struct slurm_jobs *jobs)
{
    VEC_EACH (job, &jobs->list)
        if (slurm_job_is(job, "PENDING"))
            return true;
    return false;
}

/* What is pending goes first, or it would start in the place of an array's tasks that are stopped. Slurm is
 * then asked again, since a job may have started meanwhile. */
static int cancel_and_kill(struct command *command, struct slurm_jobs *jobs)
{
    struct error err = {0};

    if (!slurm_cancel_pending(command->target, &err))
        return say_error(&err, STATUS_TUTTI);
    if (slurm_refresh(command->target, jobs))
        return act_on_jobs(command, jobs, 0);
    say("Slurm job %s is cancelled", command->target); /* Slurm keeps no record of such a task */
    return 0;
}

int slurm_ps_or_kill(struct command *command, struct slurm_jobs *jobs)
{
    if (command->verb == VERB_KILL && !command->signal && has_pending(jobs))
        return cancel_and_kill(command, jobs);
    return act_on_jobs(command, jobs, NO_TUTTI_JOB);
}
