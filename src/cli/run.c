/* tutti run: one job, on daemons of its own or in a pool. */
#include "cli/run.h"

#include <stdio.h>

#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/destinations.h"
#include "cli/detach.h"
#include "cli/exit_codes.h"
#include "cli/join.h"
#include "cli/map.h"
#include "cli/query_hosts.h"
#include "client/diagnostics.h"
#include "lib/control/records.h"
#include "lib/os/loop.h"
#include "lib/os/random.h"

struct job_end {
    int status;
    bool wants_codes;
    char *codes; /* for -print-all-exitcodes */
};

static void on_finished(void *ctx, const JobStatus *status)
{
    struct job_end *end = ctx;

    end->status = (int)status->status;
    end->codes = end->wants_codes ? exit_codes_format(status) : NULL;
}

/* Whatever keeps the map from being drawn also keeps the job from starting, and is told then. */
static void show_map(struct job_client *client, const struct command *command)
{
    Answer *answer = command->pool ? query_hosts_ask(client, NULL) : NULL;
    size_t count = answer && !answer->status ? answer->n_hosts - command->job->spares : 0;
    struct place_host *hosts = xcalloc(count, sizeof *hosts);
    struct error ignored = {0};

    for (size_t i = 0; i < count; i++)
        hosts[i] = (struct place_host){.spec = command->pool->hosts[i], .shape = answer->hosts[i]->shape};
    if (count)
        map_print(command, hosts, count, stdout, &ignored);
    else if (!command->pool)
        job_client_say(client, "a job in a pool has no map until it starts; tutti ps shows it then");
    fflush(stdout);
    free(hosts);
    wire_free(answer);
}

static void save_report(const JobStatus *status, const char *path)
{
    json_t *report = report_of_job(status);
    struct error ignored = {0};

    report_save(report, path, &ignored);
    json_decref(report);
}

/* If the launcher is killed, an earlier report must not pass for this job's. Where there is none, nothing is
 * written yet, since scripts wait for the file to appear. */
static void supersede_report(const struct command *command)
{
    if (command->report && report_exists(command->report))
        save_report(&(JobStatus){WIRE(job_status), .name = command->job->name,
                                 .state = JOB_STATUS__STATE__RUNNING, .started_ms = clock_wall()},
                    command->report);
}

int run_refuse(const struct command *command, const struct error *err)
{
    say_error(err, STATUS_USAGE);
    if (command->verb != VERB_RUN)
        return STATUS_USAGE;
    struct error ignored = {0};
    struct state_dir *dir = *command->job->name ? state_dir_open(&ignored) : NULL;
    char *id = xasprintf("%08x", random_u32());
    msec_t now = clock_wall();
    Cause cause = {WIRE(cause), .kind = CAUSE__KIND__NOT_STARTED, .detail = (char *)err->text};
    JobStatus status = {WIRE(job_status),           .id = id,
                        .name = command->job->name, .state = JOB_STATUS__STATE__ENDED,
                        .status = STATUS_USAGE,     .cause = &cause,
                        .started_ms = now,          .ended_ms = now};

    if (dir)
        records_keep(dir, &status);
    if (command->report)
        save_report(&status, command->report);
    state_dir_free(dir);
    free(id);
    return STATUS_USAGE;
}

static struct client_job describe_job(struct command *command, struct job_end *end)
{
    return (struct client_job){.spec = command->job,
                               .style = &command->output,
                               .report = command->report,
                               .verbose = command->verbose,
                               .finished = on_finished,
                               .ctx = end};
}

int run_submit(struct command *command, struct job_client *client)
{
    struct job_end end = {STATUS_TUTTI, command->print_exit_codes, NULL};
    struct client_job job = describe_job(command, &end);
    struct error err = {0};
    bool connects = command->connect_to && job_client_owns_job(client);
    struct peer_relay *relay = connects ? peer_relay_new(client, command->connect_to, &err) : NULL;

    if (connects && !relay)
        return run_refuse(command, &err);
    job_client_submit(client, &job);
    if (command->report_uri && job_client_owns_job(client))
        connect_report_uri(client, command->report_uri);
    job_client_wait(client);
    peer_relay_free(relay);
    if (end.codes)
        puts(end.codes);
    free(end.codes);
    return end.status;
}

int verb_run(struct command *command)
{
    struct client_job job = describe_job(command, NULL);
    struct error err = {0};

    supersede_report(command);
    if (!detach_check(command, &err) || !output_files_check(&command->output, &err) ||
        !job_client_check(&job, &err) || (command->report_uri && !uri_file_check(command->report_uri, &err)))
        return run_refuse(command, &err);
    if (command->detach)
        return run_detached(command);
    if (command->pool && command->pool->join)
        return run_joined(command);
    struct job_client *client = query_hosts_begin(command, &err);
    if (!client)
        return run_refuse(command, &err);
    if (command->show_map)
        show_map(client, command);
    int status = run_submit(command, client);
    job_client_free(client, status);
    return status;
}
