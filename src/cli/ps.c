/* tutti ps: the user's jobs, with their hosts, ranks and stacks. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "cli/find_log.h"
#include "cli/job_list.h"
#include "cli/table.h"
#include "client/diagnostics.h"
#include "lib/base/map.h"
#include "lib/control/records.h"
#include "lib/os/loop.h"

enum {
    LISTED_ROWS = 32, /* of each job, unless it is asked for by name */
};

struct load {
    size_t ranks, running;
    uint64_t cpu_ms, rss_kb;
};

static void print_heading(const JobStatus *job)
{
    bool queued = job->state == JOB_STATUS__STATE__WAITING && !job->restarts;
    struct table table = {0};
    struct buf tasks = {0};

    if (*job->task)
        buf_printf(&tasks, ", task %s", job->task);
    if (job->tasks)
        buf_printf(&tasks, ", %zu of %zu done, %zu running, %zu failed", (size_t)job->tasks->done,
                   (size_t)job->tasks->total, (size_t)job->tasks->running, (size_t)job->tasks->failed);
    table_row(&table);
    table_cell(&table, "job %s%s%s%s: %s%s, %s since its %s, from %s: %s", job->id, *job->name ? " (" : "",
               job->name, *job->name ? ")" : "", report_word(&job_status__state__descriptor, job->state).text,
               buf_text(&tasks),
               words_time(clock_wall() > job->started_ms ? clock_wall() - job->started_ms : 0).text,
               queued ? "submission" : "start", job->launcher, job->command);
    table_print(&table, "");
    buf_clear(&tasks);
    if (job->restarts)
        printf("  restarted %u time%s\n", job->restarts, plural(job->restarts));
    if (job->cause && *job->cause->detail)
        printf("  %s\n", job->cause->detail);
    if (*job->waits_for)
        printf("  waits for %s\n", job->waits_for);
}

static void print_hosts(const JobStatus *job, size_t limit)
{
    struct load *loads = xcalloc(job->n_hosts, sizeof *loads);
    struct map by_name = {0};
    struct table table = {0};

    for (size_t i = 0; i < job->n_hosts; i++)
        map_put_name(&by_name, job->hosts[i]->name, &loads[i]);
    for (size_t i = 0; i < job->n_ranks; i++) {
        struct load *load = map_get_name(&by_name, job->ranks[i]->host);

        if (load)
            *load = (struct load){load->ranks + 1,
                                  load->running + (job->ranks[i]->state == RANK_STATUS__STATE__RUNNING),
                                  load->cpu_ms + job->ranks[i]->cpu_ms, load->rss_kb + job->ranks[i]->rss_kb};
    }
    table_titles(&table, "HOST STATE RANKS RUNNING CPU MEMORY");
    for (size_t i = 0; i < job->n_hosts; i++) {
        const HostStatus *host = job->hosts[i];

        if (i >= limit && host->state == HOST_STATUS__STATE__UP)
            continue;
        table_row(&table);
        table_cell(&table, "%s", host->name);
        table_cell(&table, "%s", report_word(&host_status__state__descriptor, host->state).text);
        table_cell(&table, "%zu", loads[i].ranks);
        table_cell(&table, "%zu", loads[i].running);
        table_cell(&table, "%s", words_time((msec_t)loads[i].cpu_ms).text);
        table_cell(&table, "%s", words_size(loads[i].rss_kb * 1024).text);
        if (*host->detail)
            table_cell(&table, "%s", host->detail);
    }
    table_print(&table, "  ");
    map_clear(&by_name, NULL);
    free(loads);
}

static void add_rank_state(struct table *table, const RankStatus *rank)
{
    struct words state = report_word(&rank_status__state__descriptor, rank->state);

    if (rank->state == RANK_STATUS__STATE__RUNNING)
        table_cell(table, "%s", rank->paused ? "paused" : rank->waiting ? "waiting" : state.text);
    else if (rank->state == RANK_STATUS__STATE__KILLED)
        table_cell(table, "killed by %s", words_signal((int)rank->signal).text);
    else if (rank->state == RANK_STATUS__STATE__EXITED)
        table_cell(table, "exited with %u", rank->code);
    else
        table_cell(table, "%s", state.text);
}

static void print_ranks(const JobStatus *job)
{
    bool spawned = job->ranks[job->n_ranks - 1]->world > 1;
    struct table table = {0};

    table_titles(&table, spawned ? "WORLD RANK HOST PID STATE CPU MEMORY" : "RANK HOST PID STATE CPU MEMORY");
    for (size_t i = 0; i < job->n_ranks; i++) {
        const RankStatus *rank = job->ranks[i];

        table_row(&table);
        if (spawned)
            table_cell(&table, "%u", rank->world);
        table_cell(&table, "%u", rank->rank);
        table_cell(&table, "%s", rank->host);
        table_cell(&table, "%u", rank->pid);
        add_rank_state(&table, rank);
        table_cell(&table, "%s", words_time((msec_t)rank->cpu_ms).text);
        table_cell(&table, "%s", rank->rss_kb ? words_size(rank->rss_kb * 1024).text : "-");
    }
    table_print(&table, "  ");
}

static void print_job(const JobStatus *job, const struct command *command)
{
    print_heading(job);
    for (size_t i = 0; i < job->n_stacks; i++)
        printf("\n%s\n", job->stacks[i]->text);
    if (command->stacks || job->n_hosts == 0)
        return;
    print_hosts(job, command->target ? SIZE_MAX : LISTED_ROWS);
    if (job->n_ranks > LISTED_ROWS && !command->target)
        printf("  tutti ps %s lists all %zu ranks\n", job->id, job->n_ranks);
    else if (job->n_ranks)
        print_ranks(job);
}

/* The job that was asked for does not run: shows how it ended, if that is known. */
static int show_record(const struct job_finder *finder, const struct command *command)
{
    json_t *records = records_read(finder->dir), *record, *last = NULL;
    size_t i;

    log_merge_records(records, command->target);
    json_array_foreach (records, i, record)
        if (record_is_of(record, command->target))
            last = record;
    bool ended = record_has_ended(last);
    if (json_object_get(last, "log")) {
        const char *id = record_text(last, "job");
        int status = log_forward(last, (const char *[]){"ps", id, command->json ? "--json" : NULL, NULL});

        json_decref(records);
        return status;
    }
    if (!ended && last) {
        say("the launcher of job %s on %s is lost", record_text(last, "job"), record_text(last, "launcher"));
    } else if (!ended) {
        say("you have no job %s on this host", command->target);
    } else if (command->json) {
        print_json_report(json_pack("{s[O]}", "jobs", last));
    } else {
        char *line = describe_job_end(last);

        puts(line);
        free(line);
    }
    int status = ended ? 0 : last ? STATUS_TUTTI : STATUS_USAGE;
    json_decref(records);
    return status;
}

int verb_ps(struct command *command)
{
    struct job_finder finder;
    struct error err = {0};

    if (command->all && command->stacks) {
        say("--all lists one job on a line, and shows no stacks");
        return STATUS_USAGE;
    }
    if (!job_finder_begin(&finder, &err))
        return say_error(&err, STATUS_TUTTI);
    struct found_jobs found = find_jobs(&finder, &(Ask){WIRE(ask), .job = command->target,
                                                        .samples = !command->all, .stacks = command->stacks});
    int status = command->target && found.jobs.count == 0 && found.unanswered ? STATUS_TUTTI : 0;
    if (command->all) {
        job_list_print(&finder, &found, command);
    } else if (command->target && found.jobs.count == 0 && !found.unanswered) {
        status = show_record(&finder, command);
    } else if (command->json) {
        json_t *jobs = json_array();

        VEC_EACH (job, &found.jobs)
            json_array_append_new(jobs, report_of_job(*job));
        print_json_report(json_pack("{so}", "jobs", jobs));
    } else {
        VEC_EACH (job, &found.jobs) {
            fputs(job == found.jobs.items ? "" : "\n", stdout);
            print_job(*job, command);
        }
        if (found.jobs.count == 0 && !found.unanswered)
            puts("no job is running");
    }
    found_jobs_clear(&found);
    job_finder_end(&finder);
    return status;
}
