#include "cli/slurm_follow.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "cli/slurm_report.h"
#include "client/diagnostics.h"
#include "lib/base/idset.h"
#include "lib/control/job_log.h"
#include "lib/control/records.h"
#include "lib/os/files.h"
#include "lib/os/loop.h"

enum {
    /* The controller serves everybody, so it is asked less often the longer nothing ends. */
    FIRST_INTERVAL_MS = 200,
    LONGEST_INTERVAL_MS = 10000,
    FILE_INTERVAL_MS = 200,
};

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

/* Returns 0 once all have ended, and otherwise says why they have not. `follower` may be NULL. */
static int await_end(const struct command *command, struct slurm_jobs *jobs, struct follower *follower)
{
    msec_t deadline = command->timeout ? clock_now() + command->timeout : MSEC_NEVER;
    const struct slurm_job *job = first_not_ended(jobs);

    if (job && slurm_job_is(job, "PENDING") && !command->quiet)
        slurm_job_say(job, "; waiting for it");
    for (msec_t interval = FIRST_INTERVAL_MS; (job = first_not_ended(jobs));
         interval = msec_min(interval + interval / 8, LONGEST_INTERVAL_MS)) {
        if (clock_now() >= deadline) {
            say("the time is up: Slurm job %s is still %s after %s", job->label, job->state,
                words_time(command->timeout).text);
            return STATUS_TIMEOUT;
        }
        for (msec_t until = msec_min(clock_now() + interval, deadline); clock_now() < until;) {
            if (follower && !slurm_job_is(job, "PENDING") && !show_new(follower, job, false))
                return say_error(&follower->err, STATUS_TUTTI);
            poll(NULL, 0, (int)msec_max(msec_min(until - clock_now(), FILE_INTERVAL_MS), 0));
        }
        if (!slurm_refresh(command->target, jobs)) {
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
            slurm_job_say(job, "");
        worst = job->status > worst->status ? job : worst;
    }
    if (command->json)
        print_json_report(slurm_job_report(worst));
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

    if (jobs->list.count == 1 && has_detached_job(jobs->list.items)) {
        struct command narrowed = *command;

        narrowed.target = jobs->list.items->id;
        return verb_logs(&narrowed);
    }
    if (!check_output(command, jobs, &follower.err))
        return say_error(&follower.err, STATUS_USAGE);
    int status = follows ? await_end(command, jobs, &follower) : 0;
    const struct slurm_job *job = jobs->list.items;
    if (status)
        return status;
    if (!*job->host || slurm_job_is(job, "PENDING"))
        say("Slurm job %s has not started, so it has no output", job->label);
    else if (!show_new(&follower, job, true))
        return say_error(&follower.err, STATUS_TUTTI);
    return command->verb == VERB_ATTACH ? tell_end(command, jobs) : 0;
}

int slurm_follow(struct command *command, struct slurm_jobs *jobs)
{
    if (command->verb != VERB_WAIT)
        return show_output(command, jobs);
    int status = await_end(command, jobs, NULL);
    return status ? status : tell_end(command, jobs);
}
