/* tutti run: one job, on daemons of its own or in a pool. */
#include <stdio.h>

#include "cli/map.h"
#include "cli/survey.h"
#include "cli/verbs.h"
#include "client/say.h"
#include "control/report.h"
#include "os/loop.h"

static void on_finished(void *ctx, const JobStatus *status)
{
    *(int *)ctx = (int)status->status;
}

/* Whatever keeps the map from being drawn also keeps the job from starting, and is told then. */
static void show_map(struct runner *runner, const struct command *command)
{
    Answer *answer = command->pool ? survey_ask(runner, NULL) : NULL;
    size_t count = answer && !answer->status ? answer->n_hosts - command->job->spares : 0;
    struct place_host *hosts = xcalloc(count, sizeof *hosts);
    struct error ignored = {0};

    for (size_t i = 0; i < count; i++)
        hosts[i] = (struct place_host){.spec = command->pool->hosts[i], .shape = answer->hosts[i]->shape};
    if (count)
        map_print(command, hosts, count, stdout, &ignored);
    else if (!command->pool)
        runner_say(runner, "a job in a pool has no map until it starts; tutti ps shows it then");
    fflush(stdout);
    free(hosts);
    wire_free(answer);
}

/* A report of an earlier run must not pass for this one's. */
static int refuse(const struct command *command, struct error *err)
{
    Cause cause = {WIRE(cause), .kind = CAUSE__KIND__NOT_STARTED, .detail = err->text};
    json_t *report = report_of_job(&(JobStatus){
        WIRE(job_status), .name = command->job->name, .state = JOB_STATUS__STATE__ENDED,
        .status = STATUS_USAGE, .cause = &cause, .started_ms = clock_wall(), .ended_ms = clock_wall()});
    struct error ignored = {0};

    if (command->report)
        report_save(report, command->report, &ignored);
    json_decref(report);
    return say_error(err, STATUS_USAGE);
}

int verb_run(struct command *command)
{
    int status = STATUS_TUTTI;
    struct runner_job job = {.spec = command->job,
                             .style = &command->output,
                             .report = command->report,
                             .verbose = command->verbose,
                             .finished = on_finished,
                             .ctx = &status};
    struct error err = {0};
    struct runner *runner = runner_check(&job, &err) ? survey_begin(command, &err) : NULL;

    if (!runner)
        return refuse(command, &err);
    if (command->show_map)
        show_map(runner, command);
    runner_submit(runner, &job);
    runner_wait(runner);
    runner_free(runner, status);
    return status;
}
