#include "detach/log_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/control/job_log.h"
#include "lib/control/output_log.h"
#include "lib/control/report.h"
#include "lib/os/loop.h"
#include "lib/os/worker.h"

enum {
    LONGEST_SYNC_INTERVAL_MS = 1000, /* what a crash of this host can cost */
    FULL_RETRY_US = 200000,
};

struct log_writer {
    char *log;
    int output, head;
    struct worker *worker;
    struct inbox *inbox;
    struct timer *sync_timer;
    msec_t sync_interval;
    bool closing;
    atomic_bool unsynced;
    atomic_int waiting; /* threads that wait for room */
    bool told_full;
    log_full_fn *full;
    void *ctx;
};

struct pending_file {
    struct log_writer *writer;
    const char *name;
    char *content;
};

static void tell_full(void *arg)
{
    struct log_writer *writer = arg;
    bool full = writer->waiting > 0;

    if (full != writer->told_full && !writer->closing)
        writer->full(writer->ctx, full);
    writer->told_full = full;
}

/* A change of mode needs no room, so readers of the log learn of it even now. */
static void count_waiting(struct log_writer *writer, int change)
{
    int waiting = atomic_fetch_add(&writer->waiting, change) + change;

    fchmod(writer->head, waiting ? 0700 : 0600);
    inbox_post(writer->inbox, tell_full, writer);
}

/* After a failed call: waits a moment and returns true if it is worth repeating. */
static bool await_room(struct log_writer *writer, bool *waiting)
{
    if (errno != ENOSPC && errno != EDQUOT)
        return errno == EINTR;
    if (!*waiting)
        count_waiting(writer, 1);
    *waiting = true;
    usleep(FULL_RETRY_US);
    return true;
}

bool log_writer_append(struct log_writer *writer, const void *data, size_t size)
{
    bool waiting = false;
    size_t done = 0;

    while (done < size) {
        ssize_t written = write(writer->output, (const char *)data + done, size - done);

        if (written < 0 && !await_room(writer, &waiting))
            break;
        done += written > 0 ? written : 0;
    }
    int errnum = errno;
    if (waiting)
        count_waiting(writer, -1);
    writer->unsynced = true;
    errno = errnum;
    return done == size;
}

static void sync_log(void *arg)
{
    struct log_writer *writer = arg;

    futimens(writer->head, NULL);
    if (atomic_exchange(&writer->unsynced, false))
        fdatasync(writer->output);
}

static void on_synced(void *arg)
{
    struct log_writer *writer = arg;

    if (!writer->closing)
        timer_set(writer->sync_timer, clock_now() + writer->sync_interval);
}

static void on_sync_timer(void *ctx)
{
    struct log_writer *writer = ctx;

    worker_run(writer->worker, sync_log, on_synced, writer);
}

static void put_file(void *arg)
{
    struct pending_file *file = arg;
    struct log_writer *writer = file->writer;
    bool waiting = false;

    do
        sync_log(writer);
    while (!job_log_put(writer->log, file->name, file->content, strlen(file->content)) &&
           await_room(writer, &waiting));
    if (waiting)
        count_waiting(writer, -1);
}

static void on_put(void *arg)
{
    struct pending_file *file = arg;

    free(file->content);
    free(file);
}

void log_writer_put(struct log_writer *writer, const char *name, const json_t *content)
{
    worker_run(
        writer->worker, put_file, on_put,
        xmemdup(&(struct pending_file){writer, name, report_format(content)}, sizeof(struct pending_file)));
}

static void do_nothing(void *arg)
{
}

void log_writer_then(struct log_writer *writer, void (*then)(void *ctx), void *ctx)
{
    worker_run(writer->worker, do_nothing, then, ctx);
}

struct log_writer *log_writer_new(struct event_base *loop, const char *log, uint32_t term,
                                  msec_t host_timeout, log_full_fn *full, void *ctx, struct error *err)
{
    struct log_writer *writer = xmalloc(sizeof *writer);
    char *head = job_log_file(log, JOB_LOG_HEAD), *output = output_log_path(log, term);

    *writer = (struct log_writer){.log = xstrdup(log),
                                  .worker = worker_new(loop),
                                  .inbox = inbox_new(loop),
                                  .sync_timer = timer_new(loop, on_sync_timer, writer),
                                  .sync_interval = msec_min(host_timeout / 4, LONGEST_SYNC_INTERVAL_MS),
                                  .full = full,
                                  .ctx = ctx};
    writer->head = open(head, O_RDWR | O_CLOEXEC);
    writer->output =
        writer->head < 0 ? -1 : open(output, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    bool opened =
        (writer->output >= 0 && log_writer_append(writer, OUTPUT_LOG_MAGIC, strlen(OUTPUT_LOG_MAGIC))) ||
        error_set(err, "cannot write %s: %s", output, strerror(errno));
    free(head);
    free(output);
    if (!opened) {
        log_writer_free(writer);
        return NULL;
    }
    flock(writer->head, LOCK_SH);
    fchmod(writer->head, 0600);
    timer_set(writer->sync_timer, 0);
    return writer;
}

void log_writer_free(struct log_writer *writer)
{
    if (!writer)
        return;
    writer->closing = true;
    worker_free(writer->worker);
    inbox_free(writer->inbox);
    timer_free(writer->sync_timer);
    close(writer->output);
    close(writer->head);
    free(writer->log);
    free(writer);
}
