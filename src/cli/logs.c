/* tutti logs and tutti attach: show the output of a detached job from its log. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/find_jobs.h"
#include "cli/find_log.h"
#include "client/diagnostics.h"
#include "detach/reach.h"
#include "lib/base/idset.h"
#include "lib/control/output_log.h"
#include "lib/control/records.h"
#include "lib/os/fork.h"

enum {
    WRITE_SIZE = 64 << 10 /* small records are gathered up to this */
};

struct viewer {
    const struct command *command;
    const json_t *description;
    struct output_reader reader;
    int shown_file; /* of attach; else -1 */
    struct buf pending;
    int pending_fd;
    struct output_position pending_end, shown;
    bool on_terminal, mid_line;
    struct error err;
};

static volatile sig_atomic_t interrupt;

static void note_interrupt(int signo)
{
    interrupt = signo;
}

/* Without SA_RESTART, so that a signal ends a write that a stalled reader holds up. */
static void catch_interrupts(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};

    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (signals[i] != SIGHUP || !signal_is_ignored(SIGHUP))
            sigaction(signals[i], &(struct sigaction){.sa_handler = note_interrupt}, NULL);
}

static struct output_position read_shown(int fd)
{
    char text[64] = "", *end;
    struct output_position position = {0};

    if (pread(fd, text, sizeof text - 1, 0) > 0) {
        position.term = strtoull(text, &end, 10);
        position.offset = strtoull(end, NULL, 10);
    }
    return position;
}

/* Several may be attached at once, and the one that is furthest counts. The text has a fixed length, so that
 * writing it needs no room on the disk. */
static void save_shown(const struct viewer *viewer)
{
    struct output_position saved = read_shown(viewer->shown_file), now = viewer->shown;
    char text[64];

    if (now.term < saved.term || (now.term == saved.term && now.offset <= saved.offset))
        return;
    int length = snprintf(text, sizeof text, "%010llu %020llu\n", (unsigned long long)now.term,
                          (unsigned long long)now.offset);
    if (pwrite(viewer->shown_file, text, length, 0) < 0)
        errno = 0; /* the next attach shows some output again */
}

static bool write_out(struct viewer *viewer, const char *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = interrupt ? -1 : write(viewer->pending_fd, data + done, size - done);

        if (written >= 0)
            done += written;
        else if (interrupt)
            return false;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){viewer->pending_fd, POLLOUT, 0}, 1, -1);
        else
            return error_set(&viewer->err, "cannot write to standard %s: %s",
                             viewer->pending_fd == STDOUT_FILENO ? "output" : "error", strerror(errno));
    }
    return true;
}

/* Writes what has been gathered, and then the bytes of a record that is too large to be worth copying. */
static bool flush(struct viewer *viewer, const char *large, size_t size)
{
    if (!write_out(viewer, viewer->pending.data, viewer->pending.size) || !write_out(viewer, large, size))
        return false;
    buf_drop(&viewer->pending, viewer->pending.size);
    viewer->shown = viewer->pending_end;
    if (viewer->shown_file >= 0)
        save_shown(viewer);
    return true;
}

/* tutti's own lines are shown for every rank, since they mark the tries. */
static bool is_wanted(const struct viewer *viewer, struct output_record record)
{
    return viewer->command->rank == ID_NONE || record.stream == OUTPUT_LOG_MESSAGE ||
           (record.world == 1 && record.rank == viewer->command->rank);
}

/* Shows all that the log has now. False if that fails or is interrupted. */
static bool show_new(struct viewer *viewer)
{
    struct output_record record;
    const char *data;

    while (!interrupt && output_reader_next(&viewer->reader, &record, &data, &viewer->err)) {
        int fd = record.stream == 1 ? STDOUT_FILENO : STDERR_FILENO;

        if (!is_wanted(viewer, record) || !record.size)
            continue;
        if (viewer->pending.size && (fd != viewer->pending_fd || viewer->pending.size >= WRITE_SIZE) &&
            !flush(viewer, NULL, 0))
            return false;
        if (record.stream == OUTPUT_LOG_MESSAGE && viewer->mid_line)
            buf_puts(&viewer->pending, "\n");
        if (fd == STDERR_FILENO || viewer->on_terminal)
            viewer->mid_line = data[record.size - 1] != '\n';
        viewer->pending_fd = fd;
        viewer->pending_end = viewer->reader.position;
        if (record.size < WRITE_SIZE / 2)
            buf_add(&viewer->pending, data, record.size);
        else if (!flush(viewer, data, record.size))
            return false;
    }
    return (!viewer->pending.size || flush(viewer, NULL, 0)) && !interrupt && !*viewer->err.text;
}

/* An ssh that has forwarded this command may have gone, and no write would tell for as long as the job is
 * silent. */
static bool show_unless_reader_gone(void *ctx)
{
    struct pollfd output = {STDOUT_FILENO, 0, 0};

    if (poll(&output, 1, 0) == 1 && output.revents & (POLLERR | POLLHUP))
        interrupt = SIGPIPE;
    return show_new(ctx);
}

static int say_left(const json_t *description, bool attached)
{
    const char *id = record_text(description, "job");

    if (attached && interrupt != SIGPIPE)
        say("job %s goes on; 'tutti attach %s' follows it again, and 'tutti kill %s' stops it", id, id, id);
    return STATUS_SIGNAL + interrupt;
}

static int tell_status(const json_t *description)
{
    json_t *report = job_log_report(description);
    int status = (int)json_integer_value(json_object_get(report, "status"));
    char *line = describe_job_end(report);

    if (status)
        say("%s", line);
    free(line);
    json_decref(report);
    return status;
}

static int view(struct viewer *viewer)
{
    bool attached = viewer->command->verb == VERB_ATTACH;
    bool whole = attached || viewer->command->follow
                     ? log_await_end(viewer->description, MSEC_NEVER, show_unless_reader_gone, viewer) &&
                           show_new(viewer)
                     : show_new(viewer);

    if (interrupt)
        return say_left(viewer->description, attached);
    if (whole && log_is_removed(viewer->description))
        whole = error_set(&viewer->err, "the log of job %s has been removed",
                          record_text(viewer->description, "job"));
    if (!whole)
        return say_error(&viewer->err, STATUS_TUTTI);
    if (!attached && !viewer->command->follow)
        log_mention_full_disk(viewer->description);
    return attached ? tell_status(viewer->description) : 0;
}

/* The size is known here only once the job has ended. */
static bool has_rank(const json_t *description, uint32_t rank)
{
    json_t *report = rank == ID_NONE ? NULL : job_log_load(record_text(description, "log"), JOB_LOG_REPORT);
    json_int_t size = json_integer_value(json_object_get(report, "size"));

    json_decref(report);
    if (size && rank >= size)
        say("job %s has no rank %u: its size is %lld", record_text(description, "job"), rank, size);
    return !size || rank < size;
}

static int view_here(const struct command *command, const json_t *description)
{
    struct viewer viewer = {command, description, .reader.log = record_text(description, "log"),
                            .shown_file = -1, .on_terminal = isatty(STDOUT_FILENO)};

    if (!has_rank(description, command->rank))
        return STATUS_USAGE;
    if (command->verb == VERB_ATTACH) {
        char *path = job_log_file(viewer.reader.log, JOB_LOG_SHOWN);

        viewer.shown_file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
        viewer.reader.position = read_shown(viewer.shown_file);
        free(path);
    }
    int status = view(&viewer);
    if (viewer.shown_file >= 0)
        close(viewer.shown_file);
    output_reader_clear(&viewer.reader);
    buf_clear(&viewer.pending);
    return status;
}

static int view_elsewhere(const struct command *command, const json_t *description)
{
    struct strv words = {0};

    strv_add(&words, command->verb == VERB_ATTACH ? "attach" : "logs");
    if (command->follow)
        strv_add(&words, "--follow");
    if (command->rank != ID_NONE)
        strv_addf(&words, "--rank=%u", command->rank);
    strv_add(&words, record_text(description, "job"));
    int status = log_forward(description, (const char *const *)words.items);
    strv_clear(&words);
    return interrupt ? say_left(description, command->verb == VERB_ATTACH) : status;
}

int verb_logs(struct command *command)
{
    struct error err = {0};
    json_t *description = log_find(command->target, &err);

    if (!description)
        return say_error(&err, STATUS_USAGE);
    catch_interrupts();
    int status = job_log_state(description) == JOB_LOG_ELSEWHERE ? view_elsewhere(command, description)
                                                                 : view_here(command, description);
    json_decref(description);
    return status;
}
