/* tutti kill and tutti restart: stop a job, signal its ranks, or start them again. */
#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "client/diagnostics.h"

static int ask_head(const struct job_finder *finder, char *id, const struct command *command)
{
    struct head_link *head_link = job_finder_launch(finder, id);
    Ask ask = {WIRE(ask), .what = command->verb == VERB_RESTART ? ASK__WHAT__RESTART : ASK__WHAT__KILL,
               .job = id, .signal = command->signal};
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

int verb_kill(struct command *command)
{
    struct job_finder finder;
    struct error err = {0};

    if (!job_finder_begin(&finder, &err))
        return say_error(&err, STATUS_TUTTI);
    int status;
    char *id = find_running_job(&finder, command->target, &status);
    if (id)
        status = ask_head(&finder, id, command);
    free(id);
    job_finder_end(&finder);
    return status;
}
