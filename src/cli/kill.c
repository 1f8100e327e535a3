/* tutti kill: stops a job, or signals its ranks. */
#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "cli/find_log.h"
#include "client/diagnostics.h"
#include "lib/base/buf.h"

static int signal_job(const struct job_finder *finder, char *id, int signo)
{
    struct head_link *head_link = job_finder_launch(finder, id);
    Ask ask = {WIRE(ask), .what = ASK__WHAT__KILL, .job = id, .signal = signo};
    Answer *answer = head_link ? head_link_ask(head_link, &ask, job_finder_deadline(finder, id, &ask)) : NULL;
    int status = answer ? (int)answer->status : STATUS_TUTTI;

    if (!answer)
        say("the launcher of job %s does not answer", id);
    else if (status)
        say("%s", answer->error);
    wire_free(answer);
    head_link_free(head_link);
    return status;
}

static int say_ambiguous(const struct found_jobs *found, const char *name)
{
    struct buf ids = {0};

    VEC_EACH (job, &found->jobs)
        buf_printf(&ids, " %s", (*job)->id);
    say("%zu jobs are named %s; give one's id:%s", found->jobs.count, name, ids.data);
    buf_clear(&ids);
    return STATUS_USAGE;
}

int verb_kill(struct command *command)
{
    struct job_finder finder;
    struct error err = {0};

    if (!job_finder_begin(&finder, &err))
        return say_error(&err, STATUS_TUTTI);
    struct found_jobs found = find_jobs(&finder, &(Ask){WIRE(ask), .job = command->target});
    int status = found.unanswered ? STATUS_TUTTI : STATUS_USAGE;
    if (found.jobs.count == 1)
        status = signal_job(&finder, found.jobs.items[0]->id, command->signal);
    else if (found.jobs.count > 1)
        status = say_ambiguous(&found, command->target);
    else if (!found.unanswered && log_mention_out_of_reach(command->target))
        status = STATUS_TUTTI;
    else if (!found.unanswered)
        say("no job %s of yours is running on this host; tutti ps lists those that are", command->target);
    found_jobs_clear(&found);
    job_finder_end(&finder);
    return status;
}
