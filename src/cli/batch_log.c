#include "cli/batch_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/idset.h"
#include "lib/control/records.h"
#include "lib/os/files.h"
#include "lib/placement/text.h"

#define ENTRY_BEGINNING "{\"format\":1,\"line\":"
#define MARKER_SUFFIX ".tutti-new-run"

/* The first entry of a run voids the successes before it. Until that entry is written, an empty file beside
 * the log, the marker, does so. It is no entry because scripts take each line of the log for a result. */
struct batch_log {
    char *path;
    char *marker; /* its path; NULL if the log is not a file of its own */
    FILE *file;
    bool begins; /* the next entry is the first of a run that starts over */
    bool has_success;
    /* These two stay empty unless the run resumes. */
    struct map succeeded; /* command_key() -> struct successes */
    struct idset numbers; /* of all successes */
};

/* The successes of one command. A file may have the same command on several lines, and may be edited. */
struct successes {
    size_t count;
    struct idset numbers;
};

static void successes_free(void *value)
{
    idset_clear(&((struct successes *)value)->numbers);
    free(value);
}

/* What tells one command from another: its text, or for text that JSON cannot hold, its bytes in hex. */
static char *command_key(const char *text)
{
    json_t *valid = json_string(text);
    struct buf key = {0};

    if (valid)
        buf_puts(&key, text);
    for (const char *at = text; !valid && *at; at++)
        buf_printf(&key, "%s%02x", at == text ? "#" : "", (unsigned char)*at);
    json_decref(valid);
    return buf_take(&key);
}

static void forget_successes(struct batch_log *log)
{
    log->has_success = false;
    map_clear(&log->succeeded, successes_free);
    idset_clear(&log->numbers);
}

static void take_entry(struct batch_log *log, const json_t *entry)
{
    const char *key = record_text(entry, json_object_get(entry, "array")   ? "array"
                                         : json_object_get(entry, "bytes") ? "bytes"
                                                                           : "command");
    json_int_t number = json_integer_value(json_object_get(entry, "line"));

    if (json_is_true(json_object_get(entry, "first")))
        forget_successes(log);
    if (json_integer_value(json_object_get(entry, "status")) != 0)
        return;
    log->has_success = true;
    if (log->begins)
        return;
    struct successes *successes = map_get_name(&log->succeeded, key);
    if (!successes)
        map_put_name(&log->succeeded, key, successes = xcalloc(1, sizeof *successes));
    successes->count++;
    if (number >= 0 && number < ID_NONE) {
        idset_add(&successes->numbers, number);
        idset_add(&log->numbers, number);
    }
}

static bool is_entry(const json_t *entry)
{
    return record_has_ended(entry) && json_object_get(entry, "line") &&
           json_integer_value(json_object_get(entry, "format")) == REPORT_FORMAT;
}

/* Whether a crash can have left this last line: the beginning of an entry, or after a power cut, zeros. */
static bool is_cut_entry(const char *line, size_t size, bool follows_entry)
{
    size_t length = strlen(line);

    for (size_t i = length; i < size; i++)
        if (line[i])
            return false;
    return length ? starts_with(line, ENTRY_BEGINNING) || starts_with(ENTRY_BEGINNING, line) : follows_entry;
}

/* A last entry that is cut short goes. Anything else that is no entry is not ours. */
static bool read_entries(struct batch_log *log, struct error *err)
{
    char *line = NULL;
    size_t capacity = 0, number = 0, entries = 0;
    off_t offset = 0;
    bool ok = true;

    for (ssize_t size; ok && (size = getline(&line, &capacity, log->file)) > 0; offset += size) {
        const char *text = text_skip_bom(line);
        json_t *entry = json_loads(text, 0, NULL);
        bool whole = line[size - 1] == '\n';

        number++;
        if (is_entry(entry)) {
            entries++;
            take_entry(log, entry);
            ok = whole || write_all(fileno(log->file), "\n", 1) || error_set(err, "%s", strerror(errno));
            fseeko(log->file, 0, whole ? SEEK_CUR : SEEK_END);
        } else if (!whole && is_cut_entry(line, size, entries > 0)) {
            ok = ftruncate(fileno(log->file), offset) == 0 || error_set(err, "%s", strerror(errno));
        } else if (text + strspn(text, BLANKS) < line + size) {
            ok = error_set(err, "line %zu is not an entry of a batch log", number);
        }
        json_decref(entry);
    }
    free(line);
    return ok;
}

static void skip_matches(struct batch_log *log, struct batch_tasks *tasks, bool may_have_moved)
{
    for (struct batch_task task; batch_tasks_next(tasks, &task); free(task.text)) {
        char *key = command_key(task.array ? task.array : task.text);
        struct successes *successes = map_get_name(&log->succeeded, key);

        if (successes && successes->count &&
            (may_have_moved || idset_has(&successes->numbers, task.number))) {
            successes->count--;
            idset_add(&tasks->skipped, task.number);
        }
        free(key);
    }
    batch_tasks_rewind(tasks);
}

/* Lines that are where they were come first; a success whose line has moved then goes to an equal line. The
 * tasks of an array differ by their numbers alone. */
void batch_log_skip_succeeded(struct batch_log *log, struct batch_tasks *tasks)
{
    if (!log->succeeded.count)
        return;
    skip_matches(log, tasks, false);
    if (!tasks->array_command)
        skip_matches(log, tasks, true);
    map_clear(&log->succeeded, successes_free);
}

bool batch_log_has_success(const struct batch_log *log, uint32_t number)
{
    return idset_has(&log->numbers, number);
}

/* A run starts over if it does not resume, or resumes one that started over and has left no entry. */
static bool void_earlier_runs(struct batch_log *log, struct error *err)
{
    char *real = realpath(log->path, NULL);

    log->marker = xasprintf("%s" MARKER_SUFFIX, real ? real : log->path);
    free(real);
    log->begins |= access(log->marker, F_OK) == 0;
    if (!log->begins || !log->has_success)
        return true;
    forget_successes(log);
    return file_write(AT_FDCWD, log->marker, O_CREAT, "", 0) ||
           error_set(err, "cannot create %s: %s", log->marker, strerror(errno));
}

static bool lock(struct batch_log *log, struct error *err)
{
    return flock(fileno(log->file), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK ||
           error_set(err, "another batch is writing to it");
}

static bool open_file(struct batch_log *log, struct error *err)
{
    int stream = file_as_stream(log->path);
    struct stat about;

    log->file = stream < 0 ? fopen(log->path, "a+e") : fdopen(fcntl(stream, F_DUPFD_CLOEXEC, 0), "w");
    if (!log->file || fstat(fileno(log->file), &about) < 0)
        return error_set(err, "%s", strerror(errno));
    if (S_ISBLK(about.st_mode))
        return error_set(err, "it is a disk");
    if (stream >= 0 || !S_ISREG(about.st_mode))
        return log->begins || error_set(err, "--resume needs a log that is a file of its own");
    return lock(log, err) && read_entries(log, err) && void_earlier_runs(log, err);
}

struct batch_log *batch_log_open(const char *path, bool resume, struct error *err)
{
    struct batch_log *log = xmalloc(sizeof *log);

    *log = (struct batch_log){.path = xstrdup(path), .begins = !resume};
    if (open_file(log, err))
        return log;
    error_prefix(err, "cannot use the log %s: ", path);
    batch_log_close(log);
    return NULL;
}

bool batch_log_release(struct batch_log *log, struct error *err)
{
    fclose(log->file);
    log->file = NULL;
    return log->marker || error_set(err, "--detach needs a log that is a file of its own, not %s", log->path);
}

bool batch_log_reopen(struct batch_log *log, struct error *err)
{
    log->file = fopen(log->path, "ae");
    return (log->file ? lock(log, err) : error_set(err, "%s", strerror(errno))) ||
           error_prefix(err, "cannot use the log %s: ", log->path);
}

void batch_log_close(struct batch_log *log)
{
    if (!log)
        return;
    if (log->file)
        fclose(log->file);
    forget_successes(log);
    free(log->marker);
    free(log->path);
    free(log);
}

/* The peak is that of the largest rank, and the time that of all ranks together. */
static void add_usage(json_t *entry, const JobStatus *status)
{
    uint64_t max_rss_kb = 0, cpu_ms = 0;

    for (size_t i = 0; i < status->n_ranks; i++) {
        max_rss_kb = status->ranks[i]->max_rss_kb > max_rss_kb ? status->ranks[i]->max_rss_kb : max_rss_kb;
        cpu_ms += status->ranks[i]->cpu_ms;
    }
    json_object_set_new(entry, "max_rss_kb", json_integer((json_int_t)max_rss_kb));
    json_object_set_new(entry, "cpu_seconds", json_real((double)cpu_ms / 1000));
}

bool batch_log_add(struct batch_log *log, const struct batch_task *task, const JobStatus *status,
                   struct error *err)
{
    json_t *report = report_of_job(status), *hosts = json_array();
    char *key = command_key(task->array ? task->array : task->text);

    for (size_t i = 0; i < status->n_hosts; i++)
        json_array_append_new(hosts, json_string(status->hosts[i]->name));
    json_t *entry = json_pack(
        "{si sI so sO sO sO sO sO sO so}", "format", REPORT_FORMAT, "line", (json_int_t)task->number,
        "command", report_text(task->text, strlen(task->text)), "status", json_object_get(report, "status"),
        "cause", json_object_get(report, "cause"), "job", json_object_get(report, "job"), "submitted",
        json_object_get(report, "submitted"), "started", json_object_get(report, "started"), "ended",
        json_object_get(report, "ended"), "hosts", hosts);
    add_usage(entry, status);
    if (task->array || strcmp(key, task->text) != 0)
        json_object_set_new(entry, task->array ? "array" : "bytes", json_string(key));
    if (log->begins)
        json_object_set_new(entry, "first", json_true());
    char *json = json_dumps(entry, JSON_COMPACT | JSON_REAL_PRECISION(15)), *text = xasprintf("%s\n", json);
    bool written = write_all(fileno(log->file), text, strlen(text)) ||
                   error_set(err, "cannot write the log %s: %s", log->path, strerror(errno));
    if (written && log->begins && log->marker)
        unlink(log->marker);
    log->begins = false;
    json_decref(entry);
    json_decref(report);
    free(text);
    free(json);
    free(key);
    return written;
}
