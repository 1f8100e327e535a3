/* Each tutti job answers to the id of the Slurm job that it runs in. So ps and kill look on this host, and
 * otherwise run themselves in the job with srun. wait, logs and attach need only what Slurm tells. */
#include "cli/watch_slurm.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "cli/slurm_query.h"
#include "client/diagnostics.h"
#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "lib/control/job_log.h"
#include "lib/control/records.h"
#include "lib/os/files.h"
#include "lib/os/loop.h"
#include "tree/launch/slurm.h"

/* Set in the command that srun runs for ps or kill. That one prints its status last, after this word: srun
 * would add its own complaint to any status but 0. */
#define IN_JOB_VARIABLE "TUTTI_IN_SLURM_JOB"
#define STATUS_MARK "@tutti-status "

enum {
    /* The controller serves everybody, so it is asked less often the longer nothing ends. */
    FIRST_INTERVAL_MS = 200,
    LONGEST_INTERVAL_MS = 10000,
    FILE_INTERVAL_MS = 200,
    NEW_JOB_GRACE_MS = 1000, /* `tutti --name 7 ... & tutti wait 7` may look before the job has its record */
    NO_TUTTI_JOB = -1,
};

/* Whether a tutti job that is known on this host has that id or name, or, `by_slurm_id`, ran in that job. */
static bool is_known_here(const char *target, bool by_slurm_id)
{
    struct error ignored;
    struct state_dir *dir = state_dir_make(&ignored);
    json_t *records = dir ? records_read(dir) : json_array(), *logs = job_logs_find(target), *record;
    bool found = dir && state_dir_answers(dir, target);
    size_t i;

    json_array_extend(records, logs);
    json_array_foreach (records, i, record)
        found |= record_is_of(record, target) &&
                 (by_slurm_id || strcmp(record_text(record, "batch_job"), target) != 0);
    json_decref(logs);
    json_decref(records);
    state_dir_free(dir);
    return found;
}

/* Whether this command runs in that Slurm job. */
static bool is_own_job(const char *id)
{
    return slurm_job_id() && strcmp(slurm_job_id(), id) == 0;
}

static bool is_in_state(const struct slurm_job *job, const char *state)
{
    return strcmp(job->state, state) == 0;
}

/* The caller frees it. */
static char *describe(const struct slurm_job *job)
{
    if (job->ended)
        return xasprintf("Slurm job %s ended with status %d (%s)", job->label, job->status, job->state);
    if (is_in_state(job, "RUNNING"))
        return xasprintf("Slurm job %s runs on %s, but no tutti job runs there now", job->label, job->host);
    if (is_in_state(job, "PENDING"))
        return xasprintf("Slurm job %s is pending (%s)", job->label, job->reason);
    return xasprintf("Slurm job %s is %s", job->label, job->state);
}

static void say_state(const struct slurm_job *job, const char *more)
{
    char *line = describe(job);

    say("%s%s", line, more);
    free(line);
}

static json_t *report_of(const struct slurm_job *job)
{
    char *line = describe(job);
    json_t *report = report_of_job(&(JobStatus){
        WIRE(job_status), .id = job->label, .batch_job = job->id, .status = job->status,
        .submitted_ms = job->submitted_ms, .started_ms = job->started_ms, .ended_ms = job->ended_ms,
        .state = job->ended ? JOB_STATUS__STATE__ENDED : JOB_STATUS__STATE__WAITING,
        .waits_for = job->ended ? "" : line});

    free(line);
    return report;
}

/* Runs the command as usual, for another JOB. */
static int run_verb_on(struct command *command, char *target)
{
    struct command narrowed = *command;

    narrowed.target = target;
    return (command->verb == VERB_PS     ? verb_ps
            : command->verb == VERB_KILL ? verb_kill
                                         : verb_logs)(&narrowed);
}

/* ps and kill */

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

static int serve_login_node(struct command *command)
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
        slurm_query(job->label, &now, &ignored) == SLURM_FOUND && !is_in_state(now.list.items, "RUNNING");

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
    bool may_be_here = !job->ended && (!*job->files[0] || is_own_job(job->id));
    int status = may_be_here ? act_here(command, job->id, reports) : NO_TUTTI_JOB;

    if (status == NO_TUTTI_JOB && is_in_state(job, "RUNNING"))
        status = act_in_job(command, job, reports);
    if (status != NO_TUTTI_JOB)
        return status;
    if (command->verb == VERB_KILL) {
        say_state(job, job->ended ? "" : "; scancel ends the Slurm job itself");
        return job->ended ? NO_TUTTI_JOB : STATUS_USAGE;
    }
    char *line = describe(job);
    if (reports)
        json_array_append_new(reports, report_of(job));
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
        if (command->verb == VERB_PS && !reports && jobs->list.count > 1 && is_in_state(job, "RUNNING"))
            printf("Slurm job %s:\n", job->label);
        int status = act_on_job(command, job, reports);
        worst = status > worst ? status : worst;
    }
    if (reports)
        print_json_report(json_pack("{so}", "jobs", reports));
    return worst == NO_TUTTI_JOB ? STATUS_USAGE : worst;
}

/* wait, logs and attach */

/* Follows a batch job's standard output and error. */
struct follower {
    off_t shown[2];
    struct error err;
};

/* Opens the files anew each time, so that a shared file system shows what other hosts have added. */
static bool show_new(struct follower *follower, const struct slurm_job *job, bool must_exist)
{
    char data[1 << 16];

    for (int i = 0; i < 2 && *job->files[i] && (i == 0 || strcmp(job->files[0], job->files[1]) != 0); i++) {
        int fd = open(job->files[i], O_RDONLY | O_CLOEXEC);
        ssize_t got = -1;

        while (fd >= 0 && (got = pread(fd, data, sizeof data, follower->shown[i])) > 0 &&
               write_all(STDOUT_FILENO + i, data, got))
            follower->shown[i] += got;
        if (got > 0 || (got < 0 && (must_exist || errno != ENOENT)))
            error_set(&follower->err, "cannot show %s, the output of Slurm job %s: %s", job->files[i],
                      job->label, strerror(errno));
        if (fd >= 0)
            close(fd);
    }
    return !*follower->err.text;
}

static const struct slurm_job *first_not_ended(const struct slurm_jobs *jobs)
{
    VEC_EACH (job, &jobs->list)
        if (!job->ended)
            return job;
    return NULL;
}

/* Replaces `jobs` with what Slurm says now, but keeps those that it has forgotten since they ended. A
 * controller that does not answer is no news. False if the jobs have gone without a word on their end. */
static bool refresh(const char *id, struct slurm_jobs *jobs)
{
    struct slurm_jobs now = {0}, outdated = {0};
    struct map known = {0};
    struct error ignored;
    enum slurm_answer answer = slurm_query(id, &now, &ignored);

    if (answer != SLURM_FOUND)
        return answer == SLURM_FAILED;
    VEC_EACH (job, &now.list)
        map_put_name(&known, job->label, &known);
    VEC_EACH (job, &jobs->list) {
        struct slurm_jobs *to = job->ended && !map_get_name(&known, job->label) ? &now : &outdated;

        VEC_PUSH(&to->list, *job);
    }
    map_clear(&known, NULL);
    slurm_jobs_clear(&outdated);
    VEC_CLEAR(&jobs->list);
    *jobs = now;
    return true;
}

/* Returns 0 once all have ended, and otherwise says why they have not. `follower` may be NULL. */
static int await_end(const struct command *command, struct slurm_jobs *jobs, struct follower *follower)
{
    msec_t deadline = command->timeout ? clock_now() + command->timeout : MSEC_NEVER;
    const struct slurm_job *job = first_not_ended(jobs);

    if (job && is_in_state(job, "PENDING") && !command->quiet)
        say_state(job, "; waiting for it");
    for (msec_t interval = FIRST_INTERVAL_MS; (job = first_not_ended(jobs));
         interval = msec_min(interval + interval / 8, LONGEST_INTERVAL_MS)) {
        if (clock_now() >= deadline) {
            say("the time is up: Slurm job %s is still %s after %s", job->label, job->state,
                words_time(command->timeout).text);
            return STATUS_TIMEOUT;
        }
        for (msec_t until = msec_min(clock_now() + interval, deadline); clock_now() < until;) {
            if (follower && !is_in_state(job, "PENDING") && !show_new(follower, job, false))
                return say_error(&follower->err, STATUS_TUTTI);
            poll(NULL, 0, (int)msec_max(msec_min(until - clock_now(), FILE_INTERVAL_MS), 0));
        }
        if (!refresh(command->target, jobs)) {
            say("Slurm has forgotten job %s, and how it ended", command->target);
            return STATUS_TUTTI;
        }
    }
    return 0;
}

/* Returns the highest status. */
static int tell_end(const struct command *command, const struct slurm_jobs *jobs)
{
    const struct slurm_job *worst = jobs->list.items;

    VEC_EACH (job, &jobs->list) {
        if (job->status)
            say_state(job, "");
        worst = job->status > worst->status ? job : worst;
    }
    if (command->json)
        print_json_report(report_of(worst));
    return worst->status;
}

static bool check_output(const struct command *command, const struct slurm_jobs *jobs, struct error *err)
{
    const struct slurm_job *job = jobs->list.items;

    if (jobs->list.count > 1 || strchr(job->label, '['))
        return error_set(err, "Slurm job %s is an array; name one of its tasks, as in %s_N", command->target,
                         command->target);
    if (!*job->files[0] && !*job->host && job->ended)
        return error_set(err, "Slurm job %s has ended (%s), and Slurm does not say where its output went",
                         job->label, job->state);
    if (!*job->files[0])
        return error_set(err, "Slurm job %s is no batch job: its output goes to its salloc or srun",
                         job->label);
    if (command->rank != ID_NONE)
        return error_set(err, "--rank needs a job that was started with --detach, and Slurm job %s has none",
                         job->label);
    return true;
}

/* An older log may be from another cluster that shares the home, and has had the same job id. */
static bool has_detached_job(const struct slurm_job *job)
{
    json_t *logs = job_logs_find(job->id), *newest = json_array_get(logs, json_array_size(logs) - 1);
    bool found = newest && record_time_ms(newest, "submitted") >= job->submitted_ms;

    json_decref(logs);
    return found;
}

static int show_output(struct command *command, struct slurm_jobs *jobs)
{
    struct follower follower = {0};
    bool follows = command->follow || command->verb == VERB_ATTACH;

    if (jobs->list.count == 1 && has_detached_job(jobs->list.items))
        return run_verb_on(command, jobs->list.items->id);
    if (!check_output(command, jobs, &follower.err))
        return say_error(&follower.err, STATUS_USAGE);
    int status = follows ? await_end(command, jobs, &follower) : 0;
    const struct slurm_job *job = jobs->list.items;
    if (status)
        return status;
    if (!*job->host || is_in_state(job, "PENDING"))
        say("Slurm job %s has not started, so it has no output", job->label);
    else if (!show_new(&follower, job, true))
        return say_error(&follower.err, STATUS_TUTTI);
    return command->verb == VERB_ATTACH ? tell_end(command, jobs) : 0;
}

static bool has_pending(const struct slurm_jobs *jobs)
{
    VEC_EACH (job, &jobs->list)
        if (is_in_state(job, "PENDING"))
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
    if (refresh(command->target, jobs))
        return act_on_jobs(command, jobs, 0);
    say("Slurm job %s is cancelled", command->target); /* Slurm keeps no record of such a task */
    return 0;
}

static int run_for_jobs(struct command *command, struct slurm_jobs *jobs)
{
    if (command->verb == VERB_KILL && !command->signal && has_pending(jobs))
        return cancel_and_kill(command, jobs);
    if (command->verb == VERB_PS || command->verb == VERB_KILL)
        return act_on_jobs(command, jobs, NO_TUTTI_JOB);
    if (command->verb != VERB_WAIT)
        return show_output(command, jobs);
    int status = await_end(command, jobs, NULL);
    return status ? status : tell_end(command, jobs);
}

/* Inside a job, to wait for its end would be to wait for oneself. There its id stands for its tutti jobs. */
static bool would_await_itself(const struct command *command)
{
    return command->verb != VERB_PS && command->verb != VERB_KILL && is_own_job(command->target);
}

bool watch_slurm_job(struct command *command, int *status)
{
    enum verb verb = command->verb;
    struct slurm_jobs jobs = {0};
    struct error err = {0};

    if ((verb != VERB_PS && verb != VERB_ATTACH && verb != VERB_LOGS && verb != VERB_WAIT &&
         verb != VERB_KILL) ||
        !command->target || !slurm_is_job_id(command->target))
        return false;
    if (getenv(IN_JOB_VARIABLE)) {
        *status = serve_login_node(command);
        return true;
    }
    if (command->next || would_await_itself(command) || is_known_here(command->target, false))
        return false;
    enum slurm_answer answer = slurm_query(command->target, &jobs, &err);
    if (answer == SLURM_UNKNOWN_JOB && verb == VERB_WAIT)
        poll(NULL, 0, NEW_JOB_GRACE_MS);
    if (answer == SLURM_ABSENT || (answer == SLURM_UNKNOWN_JOB && is_known_here(command->target, true)))
        return false;
    if (answer == SLURM_UNKNOWN_JOB) {
        error_set(&err, "you have no job %s, neither on this host nor in Slurm", command->target);
        error_hint(&err, "without accounting, Slurm forgets a job some minutes after its end");
    }
    *status = answer == SLURM_FOUND ? run_for_jobs(command, &jobs)
                                    : say_error(&err, answer == SLURM_FAILED ? STATUS_TUTTI : STATUS_USAGE);
    slurm_jobs_clear(&jobs);
    return true;
}
