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
    bool begins;          /* the next entry is the first of a run that starts over */
    struct map succeeded; /* command_key() -> struct successes */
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

static void take_entry(struct map *succeeded, const json_t *entry)
{
    const char *key = record_text(entry, json_object_get(entry, "bytes") ? "bytes" : "command");
    json_int_t number = json_integer_value(json_object_get(entry, "line"));

    if (json_is_true(json_object_get(entry, "first")))
        map_clear(succeeded, successes_free);
    if (json_integer_value(json_object_get(entry, "status")) != 0)
        return;
    struct successes *successes = map_get_name(succeeded, key);
    if (!successes)
        map_put_name(succeeded, key, successes = xcalloc(1, sizeof *successes));
    successes->count++;
    if (number > 0 && number < ID_NONE)
        idset_add(&successes->numbers, number);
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
            take_entry(&log->succeeded, entry);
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

/* Lines that are where they were come first; a success whose line has moved then goes to an equal line. */
void batch_log_skip_succeeded(struct batch_log *log, struct batch_file *file)
{
    for (int pass = 0; pass < 2; pass++) {
        VEC_EACH (line, &file->lines) {
            char *key = command_key(line->text);
            struct successes *successes = line->skipped ? NULL : map_get_name(&log->succeeded, key);

            if (successes && successes->count && (pass || idset_has(&successes->numbers, line->number))) {
                successes->count--;
                line->skipped = true;
            }
            free(key);
        }
    }
}

/* A run starts over if it does not resume, or resumes one that started over and has left no entry. */
static bool void_earlier_runs(struct batch_log *log, struct error *err)
{
    char *real = realpath(log->path, NULL);

    log->marker = xasprintf("%s" MARKER_SUFFIX, real ? real : log->path);
    free(real);
    log->begins |= access(log->marker, F_OK) == 0;
    if (!log->begins || log->succeeded.count == 0)
        return true;
    map_clear(&log->succeeded, successes_free);
    return file_write(AT_FDCWD, log->marker, O_CREAT, "", 0) ||
           error_set(err, "cannot create %s: %s", log->marker, strerror(errno));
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
    if (flock(fileno(log->file), LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(err, "another batch is writing to it");
    return read_entries(log, err) && void_earlier_runs(log, err);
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

void batch_log_close(struct batch_log *log)
{
    if (!log)
        return;
    if (log->file)
        fclose(log->file);
    map_clear(&log->succeeded, successes_free);
    free(log->marker);
    free(log->path);
    free(log);
}

bool batch_log_add(struct batch_log *log, const struct batch_line *line, const JobStatus *status,
                   struct error *err)
{
    json_t *report = report_of_job(status), *hosts = json_array();
    char *key = command_key(line->text);

    for (size_t i = 0; i < status->n_hosts; i++)
        json_array_append_new(hosts, json_string(status->hosts[i]->name));
    json_t *entry = json_pack(
        "{si sI so sO sO sO sO sO sO so}", "format", REPORT_FORMAT, "line", (json_int_t)line->number,
        "command", report_text(line->text, strlen(line->text)), "status", json_object_get(report, "status"),
        "cause", json_object_get(report, "cause"), "job", json_object_get(report, "job"), "submitted",
        json_object_get(report, "submitted"), "started", json_object_get(report, "started"), "ended",
        json_object_get(report, "ended"), "hosts", hosts);
    if (strcmp(key, line->text) != 0)
        json_object_set_new(entry, "bytes", json_string(key));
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
