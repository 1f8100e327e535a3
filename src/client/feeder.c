#include "client/feeder.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/mem.h"
#include "os/loop.h"
#include "os/worker.h"

enum {
    READ_SIZE = 256 << 10,
    MAX_KEPT_MIB = 16,
    BACKGROUND_POLL = 200
};

/* The reading is a thread's, since even a descriptor that was readable may block: a file server may hang, and
 * another process may take a terminal's line first. */
struct feeder {
    struct sink head;
    uint32_t job, world;
    struct worker *worker;
    struct event *readable; /* without a descriptor for what is always readable */
    struct alarm *retry;
    size_t credit;
    bool reading, at_end, told_end, orphaned;

    struct buf held;        /* what has been read, but for the first `dropped` bytes */
    uint64_t dropped, sent; /* counted from the input's start */
    off_t start;            /* in a file that may be read again; else -1 */
    bool keeps;             /* what has been sent stays held */

    size_t wanted;
    off_t offset; /* -1: wherever the descriptor stands */
    ssize_t size;
    int errnum;
    uint8_t data[READ_SIZE];
};

static void send_input(struct feeder *feeder, const char *data, size_t size)
{
    sink_send(feeder->head, &(Input){WIRE(input), .job = feeder->job, .world = feeder->world,
                                     .data = {size, (uint8_t *)data}}
                                 .base);
}

static void send_held(struct feeder *feeder)
{
    size_t unsent = feeder->dropped + feeder->held.size - feeder->sent;
    size_t size = unsent < feeder->credit ? unsent : feeder->credit;

    if (size == 0)
        return;
    send_input(feeder, feeder->held.data + (feeder->sent - feeder->dropped), size);
    feeder->sent += size;
    feeder->credit -= size;
    feeder->keeps &= feeder->sent <= MAX_KEPT_MIB << 20;
    if (!feeder->keeps) {
        buf_drop(&feeder->held, feeder->sent - feeder->dropped);
        feeder->dropped = feeder->sent;
    }
}

static void advance(void *ctx)
{
    struct feeder *feeder = ctx;

    if (feeder->told_end)
        return;
    send_held(feeder);
    if (feeder->reading || feeder->credit == 0)
        return;
    if (feeder->at_end) {
        feeder->told_end = true;
        send_input(feeder, NULL, 0);
    } else if (event_get_fd(feeder->readable) < 0) {
        event_active(feeder->readable, EV_READ, 0);
    } else {
        event_add(feeder->readable, NULL);
    }
}

static off_t next_offset(const struct feeder *feeder)
{
    return feeder->start < 0 ? -1 : feeder->start + (off_t)(feeder->dropped + feeder->held.size);
}

static void read_some(void *arg)
{
    struct feeder *feeder = arg;

    feeder->size = feeder->offset < 0 ? read(STDIN_FILENO, feeder->data, feeder->wanted)
                                      : pread(STDIN_FILENO, feeder->data, feeder->wanted, feeder->offset);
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

/* Takes `text`. */
static void give_up(struct feeder *feeder, char *text)
{
    sink_send(feeder->head,
              &(Stop){WIRE(stop), .job = feeder->job, .why = STOP__WHY__BAD_STREAM, .text = text}.base);
    feeder->told_end = true;
    free(text);
}

static void on_read(void *arg)
{
    struct feeder *feeder = arg;
    struct stat about;

    feeder->reading = false;
    if (feeder->orphaned)
        return;
    if (feeder->offset != next_offset(feeder)) {
        /* It was read for a run that has ended. */
    } else if (feeder->size > 0) {
        buf_add(&feeder->held, feeder->data, feeder->size);
    } else if (feeder->size < 0 && (feeder->errnum == EAGAIN || in_background())) {
        alarm_set(feeder->retry, clock_now() + BACKGROUND_POLL);
        return;
    } else if (feeder->size < 0 && feeder->errnum != EBADF && fstat(STDIN_FILENO, &about) == 0 &&
               S_ISREG(about.st_mode)) {
        give_up(feeder, xasprintf("cannot read standard input: %s", strerror(feeder->errnum)));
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
        feeder->offset = next_offset(feeder);
        worker_run(feeder->worker, read_some, on_read, feeder);
    }
}

static bool must_keep(const JobSpec *spec)
{
    return spec->restarts && spec->stdin_start < 0;
}

bool feeder_is_needed(const JobSpec *spec)
{
    return isatty(STDIN_FILENO) || must_keep(spec);
}

struct feeder *feeder_new(struct event_base *loop, struct sink head, uint32_t job, const JobSpec *spec)
{
    struct feeder *feeder = xcalloc(1, sizeof *feeder);
    struct stat about;
    bool waits = fstat(STDIN_FILENO, &about) == 0 &&
                 (S_ISFIFO(about.st_mode) || S_ISSOCK(about.st_mode) || isatty(STDIN_FILENO));

    feeder->head = head;
    feeder->job = job;
    feeder->start = spec->restarts ? spec->stdin_start : -1;
    feeder->keeps = must_keep(spec);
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
    buf_clear(&feeder->held);
    feeder->orphaned = true;
    if (feeder->reading) /* the thread may stay in its read until the process ends */
        return;
    worker_free(feeder->worker);
    free(feeder);
}

static void begin(struct feeder *feeder, uint32_t world)
{
    feeder->world = world;
    feeder->credit = feeder->sent = 0;
    feeder->told_end = false;
    if (feeder->start >= 0) {
        buf_clear(&feeder->held);
        feeder->dropped = 0;
        feeder->at_end = false;
    } else if (feeder->dropped) {
        give_up(feeder, xasprintf("cannot restart: more than %d MiB came through a pipe on standard input\n"
                                  "a file can be read again at any size: give it with '< FILE'",
                                  MAX_KEPT_MIB));
    }
}

void feeder_credit(struct feeder *feeder, const InputCredit *credit)
{
    if (credit->world != feeder->world)
        begin(feeder, credit->world);
    feeder->credit += credit->bytes;
    advance(feeder);
}
