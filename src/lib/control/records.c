#include "lib/control/records.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "lib/base/map.h"
#include "lib/os/files.h"

#define RUNNING ".running"
#define ENDED ".json"

/* Names begin with the time, so that they sort by age. */
static char *record_name(int64_t time_ms, const char *job, const char *suffix)
{
    return xasprintf("%013" PRId64 "-%s%s", time_ms, job, suffix);
}

static void list_records(const struct state_dir *dir, struct strv *names)
{
    state_dir_list(dir, "", names);
    for (size_t i = names->count; i--;)
        if (!strchr(names->items[i], '-') ||
            !(ends_with(names->items[i], ENDED) || ends_with(names->items[i], RUNNING)))
            strv_remove(names, i);
}

/* `launches` remembers which answer, since a pool may have hundreds of jobs. */
static bool still_runs(const struct state_dir *dir, const char *name, struct map *launches)
{
    if (!ends_with(name, RUNNING))
        return false;
    const char *job = strchr(name, '-') + 1;
    char *id = xstrndup(job, strcspn(job, "."));
    bool *answers = map_get_name(launches, id);
    if (!answers)
        map_put_name(launches, id, answers = xmemdup(&(bool){state_dir_answers(dir, id)}, sizeof(bool)));
    free(id);
    return *answers;
}

/* Jobs that still run do not count. */
static void prune(const struct state_dir *dir)
{
    struct strv names = {0};
    struct map launches = {0};
    size_t over = 0;

    list_records(dir, &names);
    for (size_t i = names.count; names.count > RECORDS_KEPT && i--;)
        if (!still_runs(dir, names.items[i], &launches) && ++over > RECORDS_KEPT)
            unlinkat(dir->fd, names.items[i], 0);
    map_clear(&launches, free);
    strv_clear(&names);
}

void records_keep(const struct state_dir *dir, const JobStatus *status)
{
    bool ended = status->state == JOB_STATUS__STATE__ENDED;
    char *running = record_name(report_submitted_ms(status), status->id, RUNNING);
    char *name = ended ? record_name(status->ended_ms, status->id, ENDED) : xstrdup(running);
    json_t *report = report_of_job(status);
    char *text = report_format(report);

    if (file_replace(dir->fd, name, text, strlen(text)) && ended)
        unlinkat(dir->fd, running, 0);
    if (ended)
        prune(dir);
    json_decref(report);
    free(running);
    free(name);
    free(text);
}

const char *record_text(const json_t *record, const char *key)
{
    const char *text = json_string_value(json_object_get(record, key));

    return text ? text : "";
}

/* A record has lost the bytes of a name that are not UTF-8. */
static bool has_name(const json_t *record, const char *name)
{
    json_t *recorded = report_text(name, strlen(name));
    bool has = strcmp(record_text(record, "name"), json_string_value(recorded)) == 0;

    json_decref(recorded);
    return has;
}

bool record_is_of(const json_t *record, const char *job)
{
    return !job || strcmp(record_text(record, "job"), job) == 0 || has_name(record, job) ||
           strcmp(record_text(record, "batch_job"), job) == 0;
}

bool record_has_ended(const json_t *record)
{
    return json_is_integer(json_object_get(record, "status"));
}

json_t *records_end_of(const json_t *records, const char *id)
{
    json_t *record;
    size_t i;

    json_array_foreach (records, i, record)
        if (strcmp(record_text(record, "job"), id) == 0 && record_has_ended(record))
            return record;
    return NULL;
}

int64_t record_time_ms(const json_t *record, const char *key)
{
    const json_t *time = json_object_get(record, key);

    if (!time) /* older records have no "submitted" */
        time = json_object_get(record, "started");
    return (int64_t)(json_number_value(time) * 1000 + 0.5);
}

static json_t *load(const struct state_dir *dir, const char *name)
{
    char *path = xasprintf("%s/%s", dir->path, name);
    json_t *record = json_load_file(path, JSON_ALLOW_NUL, NULL);

    free(path);
    return record;
}

/* False if a record went away meanwhile, which it does when its job ends. */
static bool read_all(const struct state_dir *dir, json_t *jobs)
{
    struct strv names = {0};
    bool whole = true;

    list_records(dir, &names);
    for (size_t i = 0; i < names.count; i++) {
        json_t *record = load(dir, names.items[i]);
        const char *id = record_text(record, "job");

        whole &= record || faccessat(dir->fd, names.items[i], F_OK, 0) == 0;
        if (*id && !record_has_ended(json_object_get(jobs, id))) {
            json_object_del(jobs, id);
            json_object_set(jobs, id, record);
        }
        json_decref(record);
    }
    strv_clear(&names);
    return whole;
}

json_t *records_read(const struct state_dir *dir)
{
    enum {
        TRIES = 5
    };
    json_t *jobs = json_object(), *records = json_array(), *record;
    const char *id;

    for (int try = 1; !read_all(dir, jobs) && try < TRIES; try++)
        json_object_clear(jobs);
    json_object_foreach (jobs, id, record)
        json_array_append(records, record);
    json_decref(jobs);
    return records;
}

json_t *record_of_loss(const json_t *record, const char *detail)
{
    const char *host = record_text(record, "launcher");
    char *why =
        *detail ? xstrdup(detail) : xasprintf("lost touch with the launcher%s%s", *host ? " on " : "", host);
    JobStatus *status = wire_copy(&(JobStatus){
        WIRE(job_status), .id = (char *)record_text(record, "job"),
        .name = (char *)record_text(record, "name"), .command = (char *)record_text(record, "command"),
        .launcher = (char *)host, .submitted_ms = record_time_ms(record, "submitted"),
        .started_ms = record_time_ms(record, "started")});

    report_launcher_lost(status, why);
    json_t *lost = report_of_job(status);
    wire_free(status);
    free(why);
    return lost;
}
