#include "cli/job_list.h"

#include <stdio.h>
#include <time.h>

#include "cli/find_log.h"
#include "cli/table.h"
#include "lib/base/map.h"
#include "lib/control/records.h"
#include "lib/os/loop.h"

enum {
    COMMAND_WIDTH = 40
};

/* The report of a job that no launcher has listed. */
static json_t *report_of_record(const struct job_finder *finder, json_t *record)
{
    if (record_has_ended(record))
        return json_incref(record);
    if (!json_object_get(record, "log") && !state_dir_answers(finder->dir, record_text(record, "job"))) {
        json_t *lost = record_of_loss(record, "");

        json_object_set_new(lost, "ended", json_null());
        return lost;
    }
    json_t *report = json_copy(record);
    json_object_del(report, "log");
    json_object_set_new(report, "state", json_string("unknown"));
    json_object_set_new(report, "status", json_null());
    return report;
}

static int by_submission(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    int64_t later = record_time_ms(a, "submitted") - record_time_ms(b, "submitted");

    return later ? (later < 0 ? -1 : 1) : strverscmp(record_text(a, "job"), record_text(b, "job"));
}

static json_t *collect(const struct job_finder *finder, const struct found_jobs *running, const char *name)
{
    json_t *records = records_read(finder->dir), *record, *sorted = json_array();
    VEC(json_t *) reports = {0};
    struct map listed = {0};
    size_t i;

    VEC_EACH (job, &running->jobs) {
        VEC_PUSH(&reports, report_of_job(*job));
        map_put_name(&listed, (*job)->id, *job);
    }
    log_merge_all_records(records, name);
    json_array_foreach (records, i, record)
        if (record_is_of(record, name) && !map_get_name(&listed, record_text(record, "job")))
            VEC_PUSH(&reports, report_of_record(finder, record));
    if (reports.count)
        qsort(reports.items, reports.count, sizeof(json_t *), by_submission);
    VEC_EACH (report, &reports)
        json_array_append_new(sorted, *report);
    VEC_CLEAR(&reports);
    map_clear(&listed, NULL);
    json_decref(records);
    return sorted;
}

static void add_times(struct table *table, const json_t *report)
{
    msec_t started = record_time_ms(report, "started");
    msec_t until = record_has_ended(report) ? record_time_ms(report, "ended") : clock_wall();
    char date[32];
    struct tm local;

    localtime_r(&(time_t){record_time_ms(report, "submitted") / 1000}, &local);
    strftime(date, sizeof date, "%Y-%m-%d %H:%M", &local);
    table_cell(table, "%s", date);
    table_cell(table, "%s", started && until >= started ? words_time(until - started).text : "-");
}

static void add_command(struct table *table, const char *command)
{
    size_t length = strnlen(command, COMMAND_WIDTH);

    while ((command[length] & 0xc0) == 0x80) /* the middle of a character */
        length--;
    table_cell(table, "%.*s%s", (int)length, command, command[length] ? "..." : "");
}

static void add_row(struct table *table, const json_t *report)
{
    const json_t *tasks = json_object_get(report, "tasks"), *cause = json_object_get(report, "cause");
    const char *name = record_text(report, "name"), *detail = record_text(cause, "detail");

    table_row(table);
    table_cell(table, "%s", record_text(report, "job"));
    table_cell(table, "%s", *name ? name : "-");
    add_times(table, report);
    if (record_has_ended(report))
        table_cell(table, "%lld", json_integer_value(json_object_get(report, "status")));
    else
        table_cell(table, "%s", record_text(report, "state"));
    add_command(table, record_text(report, "command"));
    if (*detail)
        table_cell(table, "%.*s", (int)strcspn(detail, "\n"), detail);
    else if (tasks)
        table_cell(table, "%lld of %lld done, %lld failed",
                   json_integer_value(json_object_get(tasks, "done")),
                   json_integer_value(json_object_get(tasks, "total")),
                   json_integer_value(json_object_get(tasks, "failed")));
}

void job_list_print(const struct job_finder *finder, const struct found_jobs *running,
                    const struct command *command)
{
    json_t *reports = collect(finder, running, command->target), *report;
    struct table table = {0};
    size_t i;

    if (command->json) {
        print_json_report(json_pack("{so}", "jobs", reports));
        return;
    }
    if (json_array_size(reports) == 0 && command->target)
        printf("no job %s is known on this host\n", command->target);
    else if (json_array_size(reports) == 0)
        puts("no job is known on this host");
    else
        table_titles(&table, "JOB NAME SUBMITTED TIME STATUS COMMAND CAUSE");
    json_array_foreach (reports, i, report)
        add_row(&table, report);
    table_print(&table, "");
    json_decref(reports);
}
