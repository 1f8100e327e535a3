#include "lib/control/report.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/buf.h"
#include "lib/control/events.h"
#include "lib/os/files.h"
#include "lib/os/loop.h"

json_t *report_text(const char *text, size_t size)
{
    json_t *string = json_stringn(size ? text : "", size);
    struct buf valid = {0};

    if (string)
        return string;
    for (size_t at = 0; at < size;) {
        unsigned char lead = text[at];
        size_t length = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
        json_t *character = at + length <= size ? json_stringn(text + at, length) : NULL;

        buf_add(&valid, character ? text + at : "\xef\xbf\xbd", character ? length : 3);
        at += character ? length : 1;
        json_decref(character);
    }
    string = json_stringn(valid.data, valid.size);
    buf_clear(&valid);
    return string;
}

json_t *text_or_null(const char *text)
{
    return text && *text ? report_text(text, strlen(text)) : json_null();
}

static json_t *number_if(bool known, json_int_t number)
{
    return known ? json_integer(number) : json_null();
}

static json_t *seconds(int64_t milliseconds)
{
    return json_real((double)milliseconds / 1000);
}

struct words report_word(const ProtobufCEnumDescriptor *type, int value)
{
    const ProtobufCEnumValue *found = protobuf_c_enum_descriptor_get_value(type, value);
    const char *name = found ? found->name : "UNKNOWN";
    struct words word = {""};

    for (size_t i = 0; name[i] && i + 1 < sizeof word.text; i++)
        word.text[i] = (char)(name[i] == '_' ? '-' : tolower(name[i]));
    return word;
}

static json_t *report_of_crash(const Crash *crash)
{
    json_t *backtrace = json_array();

    for (size_t i = 0; i < crash->n_backtrace; i++)
        json_array_append_new(backtrace, text_or_null(crash->backtrace[i]));
    return json_pack("{sI sI so so so}", "signal", (json_int_t)crash->signal, "pid", (json_int_t)crash->pid,
                     "place", text_or_null(crash->place), "backtrace", backtrace, "core",
                     text_or_null(crash->core));
}

static json_t *report_of_cause(const Cause *cause)
{
    return json_pack("{ss so so so so so so so}", "kind",
                     report_word(&cause__kind__descriptor, cause->kind).text, "rank",
                     number_if(cause->world, cause->rank), "world", number_if(cause->world, cause->world),
                     "host", text_or_null(cause->host), "detail", text_or_null(cause->detail), "time",
                     cause->time_ms ? seconds(cause->time_ms) : json_null(), "exception",
                     text_or_null(cause->exception), "traceback", text_or_null(cause->traceback));
}

static json_t *report_of_rank(const RankStatus *rank)
{
    bool running = rank->state == RANK_STATUS__STATE__RUNNING;
    bool exited = rank->state == RANK_STATUS__STATE__EXITED ||
                  (rank->state == RANK_STATUS__STATE__STOPPED && rank->pid);
    json_t *row = json_pack("{sI sI so so ss so so sI so}", "rank", (json_int_t)rank->rank, "world",
                            (json_int_t)rank->world, "host", text_or_null(rank->host), "pid",
                            number_if(rank->pid, rank->pid), "state",
                            report_word(&rank_status__state__descriptor, rank->state).text, "exit",
                            number_if(exited && !rank->signal, rank->code), "signal",
                            number_if(rank->signal && rank->pid, rank->signal), "max_rss_kb",
                            (json_int_t)rank->max_rss_kb, "cpu_seconds", seconds((int64_t)rank->cpu_ms));

    if (running) {
        json_object_set_new(row, "rss_kb", json_integer((json_int_t)rank->rss_kb));
        json_object_set_new(row, "paused", json_boolean(rank->paused));
    }
    if (rank->profiled)
        json_object_set_new(row, "mpi_share",
                            rank->sampled_ms ? json_real((double)rank->mpi_ms / (double)rank->sampled_ms)
                                             : json_null());
    if (rank->lost)
        json_object_set_new(row, "lost", json_true());
    if (rank->last_errors.len)
        json_object_set_new(row, "stderr",
                            report_text((char *)rank->last_errors.data, rank->last_errors.len));
    return row;
}

json_t *report_of_host(const HostStatus *host)
{
    return json_pack("{so ss sI sI so}", "host", text_or_null(host->name), "state",
                     report_word(&host_status__state__descriptor, host->state).text, "slots",
                     (json_int_t)host->slots, "busy", (json_int_t)host->busy, "detail",
                     text_or_null(host->detail));
}

static json_t *report_of_stack(const StackGroup *group)
{
    json_t *ranks = json_array(), *frames = json_array();

    for (size_t i = 0; i < group->n_ranks; i++)
        json_array_append_new(ranks, json_integer(group->ranks[i]));
    for (const char *frame = group->frames; *frame; frame += *frame == '\n') {
        json_array_append_new(frames, report_text(frame, strcspn(frame, "\n")));
        frame += strcspn(frame, "\n");
    }
    return json_pack("{sI so so}", "world", (json_int_t)group->world, "ranks", ranks, "frames", frames);
}

static void add_lists(json_t *report, const JobStatus *status)
{
    json_t *ranks = json_array(), *hosts = json_array(), *events = json_array(), *stacks = json_array();

    for (size_t i = 0; i < status->n_ranks; i++)
        json_array_append_new(ranks, report_of_rank(status->ranks[i]));
    for (size_t i = 0; i < status->n_hosts; i++)
        json_array_append_new(hosts, report_of_host(status->hosts[i]));
    for (size_t i = 0; i < status->n_events; i++)
        json_array_append_new(events, event_to_json(status->events[i]));
    for (size_t i = 0; i < status->n_stacks; i++)
        json_array_append_new(stacks, report_of_stack(status->stacks[i]));
    if (status->cause && status->cause->crash)
        json_object_set_new(json_object_get(report, "cause"), "crash", report_of_crash(status->cause->crash));
    json_object_set_new(report, "ranks", ranks);
    json_object_set_new(report, "hosts", hosts);
    json_object_set_new(report, "events", events);
    if (status->n_stacks)
        json_object_set(report, "stacks", stacks);
    json_decref(stacks);
}

int64_t report_submitted_ms(const JobStatus *status)
{
    return status->submitted_ms ? status->submitted_ms : status->started_ms;
}

void report_add_task(json_t *object, const char *task)
{
    if (task && *task)
        json_object_set_new(object, "task", json_integer(strtoll(task, NULL, 10)));
}

json_t *report_of_job(const JobStatus *status)
{
    bool ended = status->state == JOB_STATUS__STATE__ENDED;
    json_t *report = json_pack(
        "{si so so so so ss so so sI sI so so so so}", "format", REPORT_FORMAT, "job",
        text_or_null(status->id), "name", text_or_null(status->name), "command",
        text_or_null(status->command), "launcher", text_or_null(status->launcher), "state",
        report_word(&job_status__state__descriptor, status->state).text, "status",
        number_if(ended, status->status), "cause",
        report_of_cause(status->cause ? status->cause : &(Cause)CAUSE__INIT), "size",
        (json_int_t)status->size, "restarts", (json_int_t)status->restarts, "submitted",
        seconds(report_submitted_ms(status)), "started", seconds(status->started_ms), "ended",
        ended ? seconds(status->ended_ms) : json_null(), "waits_for", text_or_null(status->waits_for));

    if (status->batch_job && *status->batch_job)
        json_object_set_new(report, "batch_job", text_or_null(status->batch_job));
    report_add_task(report, status->task);
    if (status->tasks)
        json_object_set_new(report, "tasks",
                            json_pack("{sI sI sI sI}", "total", (json_int_t)status->tasks->total, "done",
                                      (json_int_t)status->tasks->done, "failed",
                                      (json_int_t)status->tasks->failed, "running",
                                      (json_int_t)status->tasks->running));
    add_lists(report, status);
    return report;
}

void report_launcher_lost(JobStatus *status, const char *why)
{
    status->state = JOB_STATUS__STATE__ENDED;
    status->status = STATUS_TUTTI;
    status->ended_ms = clock_wall();
    wire_free(status->cause);
    status->cause = wire_copy(&(Cause){WIRE(cause), .kind = CAUSE__KIND__HOST_LOST, .host = status->launcher,
                                       .detail = (char *)why});
}

char *report_format(const json_t *report)
{
    char *json = json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(15)),
         *text = xasprintf("%s\n", json);

    free(json);
    return text;
}

/* Every report begins with these two fields, however it is indented. */
static bool is_report(const char *beginning)
{
    int length = 0;

    sscanf(beginning, " { \"format\" : %*[0-9] , \"job\" :%n", &length);
    return length > 0;
}

static bool explain_failure(const char *path, struct error *err)
{
    if (errno != EEXIST)
        return error_set(err, "cannot write the report %s: %s", path, strerror(errno));
    error_set(err, "cannot write the report %s: the file exists and is not a report", path);
    return error_hint(err,
                      "--report takes a file's name before the program; name another, or remove this one");
}

bool report_can_save(const char *path, struct error *err)
{
    return file_can_save(path, is_report) || explain_failure(path, err);
}

bool report_save(const json_t *report, const char *path, struct error *err)
{
    char *text = report_format(report);
    sighandler_t before = signal(SIGXFSZ, SIG_IGN); /* `ulimit -f` then fails the write as a full disk does */
    bool saved = file_save(path, is_report, text) || explain_failure(path, err);

    signal(SIGXFSZ, before);
    if (!saved && report_exists(path) && truncate(path, 0) < 0)
        unlink(path);
    free(text);
    return saved;
}

bool report_exists(const char *path)
{
    return file_is(path, is_report);
}
