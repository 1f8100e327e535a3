#include "client/feeder.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "base/mem.h"
#include "os/loop.h"
#include "os/worker.h"

enum {
    READ_SIZE = 256 << 10,
    BACKGROUND_POLL = 200
};

/* The reading is a thread's, since even a descriptor that was readable may block: a file server may hang, and
 * another process may take a terminal's line first. */
struct feeder {
    struct sink head;
    uint32_t job;
    struct worker *worker;
    struct event *readable; /* without a descriptor for what is always readable */
    struct alarm *retry;
    size_t credit;
    bool reading, at_end, told_end, orphaned;

    size_t wanted;
    ssize_t size;
    int errnum;
    uint8_t data[READ_SIZE];
};

static void advance(void *ctx)
{
    struct feeder *feeder = ctx;

    if (feeder->reading || feeder->credit == 0 || feeder->told_end)
        return;
    if (feeder->at_end) {
        feeder->told_end = true;
        sink_send(feeder->head, &(Input){WIRE(input), .job = feeder->job}.base);
    } else if (event_get_fd(feeder->readable) < 0) {
        event_active(feeder->readable, EV_READ, 0);
    } else {
        event_add(feeder->readable, NULL);
    }
}

static void read_some(void *arg)
{
    struct feeder *feeder = arg;

    feeder->size = read(STDIN_FILENO, feeder->data, feeder->wanted);
    feeder->errnum = errno;
}

static bool in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return foreground > 0 && foreground != getpgrp();
}

/* In `tutti ... | less` the keys are the pager's, which has set the terminal to give them one by one. */
static bool has_pager(void)
{
    struct termios modes;
    struct stat output;

    return tcgetpgrp(STDIN_FILENO) > 0 && tcgetattr(STDIN_FILENO, &modes) == 0 &&
           (modes.c_lflag & (ICANON | ISIG)) == ISIG && fstat(STDOUT_FILENO, &output) == 0 &&
           S_ISFIFO(output.st_mode);
}

static void report_failure(struct feeder *feeder)
{
    char *text = xasprintf("cannot read standard input: %s", strerror(feeder->errnum));

    sink_send(feeder->head,
              &(Stop){WIRE(stop), .job = feeder->job, .why = STOP__WHY__BAD_STREAM, .text = text}.base);
    feeder->told_end = true;
    free(text);
}

static void on_read(void *arg)
{
    struct feeder *feeder = arg;
    size_t size = feeder->size > 0 ? (size_t)feeder->size : 0;
    struct stat about;

    feeder->reading = false;
    if (feeder->orphaned)
        return;
    if (size) {
        feeder->credit -= size < feeder->credit ? size : feeder->credit;
        sink_send(feeder->head, &(Input){WIRE(input), .job = feeder->job, .data = {size, feeder->data}}.base);
    } else if (feeder->size < 0 && (feeder->errnum == EAGAIN || in_background())) {
        alarm_set(feeder->retry, clock_now() + BACKGROUND_POLL);
        return;
    } else if (feeder->size < 0 && feeder->errnum != EBADF && fstat(STDIN_FILENO, &about) == 0 &&
               S_ISREG(about.st_mode)) {
        report_failure(feeder);
    } else { /* also a terminal that has hung up, and what nohup leaves, which cannot be read */
        feeder->at_end = true;
    }
    advance(feeder);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct feeder *feeder = arg;

    if (in_background() || has_pager()) {
        alarm_set(feeder->retry, clock_now() + BACKGROUND_POLL);
    } else if (feeder->credit && !feeder->reading) {
        feeder->reading = true;
        feeder->wanted = feeder->credit < READ_SIZE ? feeder->credit : READ_SIZE;
        worker_run(feeder->worker, read_some, on_read, feeder);
    }
}

struct feeder *feeder_new(struct event_base *loop, struct sink head, uint32_t job)
{
    struct feeder *feeder = xcalloc(1, sizeof *feeder);
    struct stat about;
    bool waits = fstat(STDIN_FILENO, &about) == 0 &&
                 (S_ISFIFO(about.st_mode) || S_ISSOCK(about.st_mode) || isatty(STDIN_FILENO));

    feeder->head = head;
    feeder->job = job;
    feeder->worker = worker_new(loop);
    feeder->readable = event_new(loop, waits ? STDIN_FILENO : -1, waits ? EV_READ : 0, on_readable, feeder);
    feeder->retry = alarm_new(loop, advance, feeder);
    return feeder;
}

void feeder_free(struct feeder *feeder)
{
    if (!feeder)
        return;
    event_free(feeder->readable);
    alarm_free(feeder->retry);
    feeder->orphaned = true;
    if (feeder->reading) /* the thread may stay in its read until the process ends */
        return;
    worker_free(feeder->worker);
    free(feeder);
}

void feeder_credit(struct feeder *feeder, uint32_t bytes)
{
    feeder->credit += bytes;
    advance(feeder);
}

void feeder_restart(struct feeder *feeder)
{
    feeder->credit = 0;
    feeder->told_end = false;
}
