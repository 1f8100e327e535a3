#include "cli/watch_slurm.h"

#include <poll.h>

#include "cli/slurm_follow.h"
#include "cli/slurm_ps_kill.h"
#include "client/diagnostics.h"
#include "lib/control/job_log.h"
#include "lib/control/records.h"

enum {
    NEW_JOB_GRACE_MS = 1000, /* `tutti --name 7 ... & tutti wait 7` may look before the job has its record */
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

static bool is_ps_or_kill(const struct command *command)
{
    return command->verb == VERB_PS || command->verb == VERB_KILL;
}

/* Inside a job, to wait for its end would be to wait for oneself. There its id stands for its tutti jobs. */
static bool would_await_itself(const struct command *command)
{
    return !is_ps_or_kill(command) && slurm_is_own_job(command->target);
}

bool watch_slurm_job(struct command *command, int *status)
{
    enum verb verb = command->verb;
    struct slurm_jobs jobs = {0};
    struct error err = {0};

    if ((!is_ps_or_kill(command) && verb != VERB_ATTACH && verb != VERB_LOGS && verb != VERB_WAIT) ||
        !command->target || !slurm_is_job_id(command->target))
        return false;
    if (getenv(IN_JOB_VARIABLE)) {
        *status = slurm_serve_login_node(command);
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
    if (answer != SLURM_FOUND)
        *status = say_error(&err, answer == SLURM_FAILED ? STATUS_TUTTI : STATUS_USAGE);
    else
        *status = is_ps_or_kill(command) ? slurm_ps_or_kill(command, &jobs) : slurm_follow(command, &jobs);
    slurm_jobs_clear(&jobs);
    return true;
}
