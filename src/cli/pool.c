/* tutti pool: starts, shows, grows, drains and stops a pool. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "cli/pool_start.h"
#include "cli/table.h"
#include "client/diagnostics.h"
#include "lib/control/report.h"
#include "lib/os/loop.h"

struct pool_counts {
    size_t slots, busy, running, waiting;
};

static struct pool_counts count_pool(const Answer *answer)
{
    struct pool_counts counts = {0};

    for (size_t i = 0; i < answer->n_hosts; i++) {
        const HostStatus *host = answer->hosts[i];

        if (host->state == HOST_STATUS__STATE__UP || host->state == HOST_STATUS__STATE__SILENT) {
            counts.slots += host->slots;
            counts.busy += host->busy;
        }
    }
    for (size_t i = 0; i < answer->n_jobs; i++)
        counts.waiting += answer->jobs[i]->state == JOB_STATUS__STATE__WAITING;
    counts.running = answer->n_jobs - counts.waiting;
    return counts;
}

static void print_json(const Answer *answer)
{
    struct pool_counts counts = count_pool(answer);
    json_t *hosts = json_array(), *jobs = json_array();

    for (size_t i = 0; i < answer->n_hosts; i++)
        json_array_append_new(hosts, report_of_host(answer->hosts[i]));
    for (size_t i = 0; i < answer->n_jobs; i++)
        json_array_append_new(jobs, report_of_job(answer->jobs[i]));
    print_json_report(json_pack("{si ss ss ss sI sI sI sI sI sI so so}", "format", REPORT_FORMAT, "name",
                                answer->name, "id", answer->id, "launcher", answer->launcher, "slots",
                                (json_int_t)counts.slots, "busy", (json_int_t)counts.busy, "running",
                                (json_int_t)counts.running, "waiting", (json_int_t)counts.waiting, "ended",
                                (json_int_t)answer->jobs_ended, "failed", (json_int_t)answer->jobs_failed,
                                "hosts", hosts, "jobs", jobs));
}

static void print_status(const Answer *answer)
{
    struct pool_counts counts = count_pool(answer);
    struct table table = {0};

    printf(
        "pool %s, from %s: %zu of %zu slots busy; jobs: %zu running, %zu waiting, %llu ended (%llu failed)\n",
        answer->name, answer->launcher, counts.busy, counts.slots, counts.running, counts.waiting,
        (unsigned long long)answer->jobs_ended, (unsigned long long)answer->jobs_failed);
    table_titles(&table, "HOST STATE SLOTS BUSY");
    for (size_t i = 0; i < answer->n_hosts; i++) {
        const HostStatus *host = answer->hosts[i];

        table_row(&table);
        table_cell(&table, "%s", host->name);
        table_cell(&table, "%s", report_word(&host_status__state__descriptor, host->state).text);
        table_cell(&table, "%u", host->slots);
        table_cell(&table, "%u", host->busy);
        if (*host->detail)
            table_cell(&table, "%s", host->detail);
    }
    table_print(&table, "  ");
}

static Ask ask_for(const struct command *command)
{
    Ask ask = {WIRE(ask), .what = ASK__WHAT__STATUS};

    if (command->verb == VERB_POOL_STOP)
        ask.what = ASK__WHAT__STOP;
    if (command->verb == VERB_POOL_ADD || command->verb == VERB_POOL_DRAIN) {
        ask.what = command->verb == VERB_POOL_ADD ? ASK__WHAT__ADD : ASK__WHAT__DRAIN;
        ask.hosts = command->pool->hosts;
        ask.n_hosts = command->pool->n_hosts;
    }
    return ask;
}

static int ask_pool(struct event_base *loop, struct head_link *head_link, const struct command *command)
{
    Ask ask = ask_for(command);
    Answer *answer = head_link_ask(head_link, &ask,
                                   ask.what == ASK__WHAT__ADD ? MSEC_NEVER : clock_now() + ANSWER_TIMEOUT_MS);
    int status = answer ? (int)answer->status : STATUS_TUTTI;

    if (!answer && head_link_ended(head_link))
        say("lost the pool%s%s", *head_link_ended(head_link) ? ": " : "", head_link_ended(head_link));
    else if (!answer)
        say("the pool does not answer: its head is stopped, or its host is cut off");
    else if (status)
        say("%s", answer->error);
    else if (ask.what == ASK__WHAT__STATUS)
        (command->json ? print_json : print_status)(answer);
    if (!status && ask.what == ASK__WHAT__STOP && answer->n_jobs)
        say("stopping %zu job%s", answer->n_jobs, plural(answer->n_jobs));
    while (!status && ask.what == ASK__WHAT__STOP && !head_link_ended(head_link))
        event_base_loop(loop, EVLOOP_ONCE);
    wire_free(answer);
    return status;
}

int verb_pool(struct command *command)
{
    struct error err = {0};

    if (command->verb == VERB_POOL_START) {
        wire_set(&command->pool->name, command->pool_name);
        return pool_start(command);
    }
    struct event_base *loop = loop_new();
    struct head_link *head_link = head_link_join_pool(loop, command->pool_name, &err);
    if (command->verb == VERB_POOL_STOP && starts_with(err.hint, "start one"))
        *err.hint = '\0';
    int status = head_link ? ask_pool(loop, head_link, command) : say_error(&err, STATUS_USAGE);
    head_link_free(head_link);
    event_base_free(loop);
    return status;
}
