#include "lib/control/events.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/control/report.h"
#include "lib/os/files.h"
#include "lib/os/loop.h"

json_t *event_to_json(const JobEvent *event)
{
    json_t *json = json_pack(
        "{sf ss so so so so so}", "time", (double)event->time_ms / 1000, "kind", event->kind, "try",
        event->try_number ? json_integer(event->try_number) : json_null(), "host",
        text_or_null(event->n_hosts ? event->hosts[0] : NULL), "rank",
        event->n_ranks ? json_integer(event->ranks[0]) : json_null(), "world",
        event->n_ranks ? json_integer(event->world) : json_null(), "text", text_or_null(event->text));

    if (event->status >= 0) {
        json_object_set_new(json, "cause",
                            json_string(report_word(&cause__kind__descriptor, event->cause).text));
        json_object_set_new(json, "status", json_integer(event->status));
    }
    if (event->signal)
        json_object_set_new(json, "signal", json_integer(event->signal));
    if (event->replaces && *event->replaces)
        json_object_set_new(json, "replaces", text_or_null(event->replaces));
    return json;
}

char *event_to_line(const JobEvent *event, const char *job, const JobSpec *spec)
{
    json_t *line = json_pack("{si so so}", "format", EVENTS_FORMAT, "job", text_or_null(job), "name",
                             text_or_null(spec->name));
    json_t *fields = event_to_json(event), *hosts = json_array(), *ranks = json_array();

    for (size_t i = 0; i < event->n_hosts; i++)
        json_array_append_new(hosts, text_or_null(event->hosts[i]));
    for (size_t i = 0; i < event->n_ranks; i++)
        json_array_append_new(ranks, json_integer(event->ranks[i]));
    report_add_task(line, spec->task);
    json_object_update(line, fields);
    json_object_set_new(line, "hosts", hosts);
    json_object_set_new(line, "ranks", ranks);
    char *json = json_dumps(line, JSON_COMPACT | JSON_REAL_PRECISION(15)), *text = xasprintf("%s\n", json);

    free(json);
    json_decref(fields);
    json_decref(line);
    return text;
}

static bool is_json_lines(const char *beginning)
{
    return beginning[0] == '{' && beginning[1] != '\n'; /* a report is indented */
}

bool events_can_append(const char *path, struct error *err)
{
    struct stat about;

    if (!*path || file_as_stream(path) >= 0)
        return true;
    if (file_has_data(path) && !file_is(path, is_json_lines)) {
        error_set(err, "cannot write events to %s: the file exists and holds something else", path);
        return error_hint(err, "--events takes a file's name before the program; name another");
    }
    /* The reader of a named pipe would take a trial for the end. */
    bool is_pipe = stat(path, &about) == 0 && S_ISFIFO(about.st_mode);
    if (is_pipe ? access(path, W_OK) == 0 : file_write(AT_FDCWD, path, O_CREAT | O_APPEND, "", 0))
        return true;
    return error_set(err, "cannot write events to %s: %s", path, strerror(errno));
}

JobEvent event_of_lost_head(const char *why, int status)
{
    return (JobEvent){WIRE(job_event),     .time_ms = clock_wall(),         .kind = "end",
                      .text = (char *)why, .cause = CAUSE__KIND__HOST_LOST, .status = status};
}

void events_append_end(const JobSpec *spec, const char *job, const char *why, int status)
{
    JobEvent end = event_of_lost_head(why, status);
    char *line = event_to_line(&end, job, spec);

    if (*spec->events)
        file_write(AT_FDCWD, spec->events, O_CREAT | O_APPEND | O_NONBLOCK, line, strlen(line));
    free(line);
}
