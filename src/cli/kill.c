/* tutti kill and tutti restart: stop a job, signal its ranks, or start them again. */
#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "client/diagnostics.h"

static int ask_head(const struct job_finder *finder, struct head_link *head_link, char *id,
                    const struct command *command)
{
    Ask ask = {WIRE(ask), .what = command->verb == VERB_RESTART ? ASK__WHAT__RESTART : ASK__WHAT__KILL,
               .job = id, .signal = command->signal};
    Answer *answer = head_link_ask(head_link, &ask, job_finder_deadline(finder, id, &ask));
    int status = answer ? (int)answer->status : STATUS_TUTTI;

    if (!answer)
        say("the launcher of job %s does not answer", id);
    else if (status)
        say("%s", answer->error);
    wire_free(answer);
    return status;
}

int verb_kill(struct command *command)
{
    struct job_finder finder;
    struct error err = {0};

    if (!job_finder_begin(&finder, &err))
        return say_error(&err, STATUS_TUTTI);
    int status;
    struct head_link *head_link = NULL;
    char *id = find_running_job(&finder, command->target, &head_link, &status);
    if (id)
        status = ask_head(&finder, head_link, id, command);
    head_link_free(head_link);
    free(id);
    job_finder_end(&finder);
    return status;
}
