#include "client/stdin_forward.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "client/peek.h"
#include "client/typeahead.h"
#include "lib/base/buf.h"
#include "lib/base/mem.h"
#include "lib/os/loop.h"
#include "lib/os/worker.h"

enum {
    READ_SIZE = 256 << 10,
    MAX_KEPT_MIB = 16,
    RETRY_MS = 200
};

/* Input is sent ahead of the rank, but is taken from the descriptor only once the rank has read it. So a file
 * is read with pread(), and a pipe or a socket through `peek`. Anything else can only be taken at once.
 *
 * All but `peek` is a thread's, since even a descriptor that was readable may block: a file server may hang,
 * and another process may take a terminal's line first. */
struct feeder {
    struct sink head;
    uint32_t job, world;
    struct peek *peek;
    struct worker *worker;
    struct event *readable; /* without a descriptor for what is always readable */
    struct alarm *retry;
    size_t credit;
    bool is_terminal, reading, at_end, told_end, orphaned;

    off_t start;     /* in a file that may be read again; else -1 */
    struct buf held; /* what has been seen, but for the first `dropped` bytes */
    bool keeps;      /* all of it stays held, for a restart */
    /* Counted from the input's start: */
    uint64_t dropped;
    uint64_t sent, read; /* to this run's rank, and by it */
    uint64_t taken;      /* from a file or from `peek` */
    bool read_is_final;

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

static uint64_t seen(const struct feeder *feeder)
{
    return feeder->dropped + feeder->held.size;
}

static void send_held(struct feeder *feeder)
{
    size_t unsent = seen(feeder) - feeder->sent;
    size_t size = unsent < feeder->credit ? unsent : feeder->credit;

    if (size == 0)
        return;
    send_input(feeder, feeder->held.data + (feeder->sent - feeder->dropped), size);
    feeder->sent += size;
    feeder->credit -= size;
}

/* What was typed is held until the rank has read it, so that the terminal can have the rest back. */
static void drop_held(struct feeder *feeder)
{
    uint64_t needless = feeder->is_terminal ? feeder->read : feeder->sent;

    feeder->keeps &= feeder->read <= MAX_KEPT_MIB << 20;
    if (feeder->keeps || needless <= feeder->dropped)
        return;
    buf_drop(&feeder->held, needless - feeder->dropped);
    feeder->dropped = needless;
}

static void advance(void *ctx)
{
    struct feeder *feeder = ctx;

    if (feeder->told_end)
        return;
    send_held(feeder);
    drop_held(feeder);
    if (feeder->reading || feeder->credit == 0)
        return;
    if (feeder->at_end) {
        feeder->told_end = true;
        send_input(feeder, NULL, 0);
    } else if (event_get_fd(feeder->readable) < 0 || (feeder->peek && feeder->taken < seen(feeder))) {
        /* A pipe that still holds what has been seen is always readable too. */
        event_active(feeder->readable, EV_READ, 0);
    } else {
        event_del(feeder->readable); /* adding does nothing to an event that is active */
        event_add(feeder->readable, NULL);
    }
}

static off_t next_offset(const struct feeder *feeder)
{
    return feeder->start < 0 ? -1 : feeder->start + (off_t)seen(feeder);
}

static void read_some(void *arg)
{
    struct feeder *feeder = arg;

    if (feeder->peek)
        feeder->size = peek_read(feeder->peek, seen(feeder) - feeder->taken, feeder->data, feeder->wanted);
    else if (feeder->offset >= 0)
        feeder->size = pread(STDIN_FILENO, feeder->data, feeder->wanted, feeder->offset);
    else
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
        alarm_set(feeder->retry, clock_now() + RETRY_MS);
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
        alarm_set(feeder->retry, clock_now() + RETRY_MS);
    } else if (feeder->credit && !feeder->reading) {
        feeder->reading = true;
        feeder->wanted = feeder->credit < READ_SIZE ? feeder->credit : READ_SIZE;
        feeder->offset = next_offset(feeder);
        if (feeder->peek) {
            read_some(feeder);
            on_read(feeder);
        } else {
            worker_run(feeder->worker, read_some, on_read, feeder);
        }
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
    mode_t mode = fstat(STDIN_FILENO, &about) == 0 ? about.st_mode : 0;
    bool waits = S_ISFIFO(mode) || S_ISSOCK(mode) || isatty(STDIN_FILENO);

    feeder->head = head;
    feeder->job = job;
    feeder->peek = peek_new(STDIN_FILENO);
    feeder->is_terminal = isatty(STDIN_FILENO);
    feeder->start = S_ISREG(mode) || S_ISBLK(mode) || spec->restarts ? spec->stdin_start : -1;
    feeder->keeps = must_keep(spec);
    feeder->worker = worker_new(loop);
    feeder->readable = event_new(loop, waits ? STDIN_FILENO : -1, waits ? EV_READ : 0, on_readable, feeder);
    feeder->retry = alarm_new(loop, advance, feeder);
    return feeder;
}

bool feeder_restore_typeahead(struct feeder *feeder)
{
    if (!feeder || !feeder->is_terminal || feeder->read < feeder->dropped || feeder->read == seen(feeder))
        return true;
    /* Without the final count, the shell might get a line that was the rank's. */
    return feeder->read_is_final && !feeder->reading && tcgetpgrp(STDIN_FILENO) == getpgrp() &&
           typeahead_restore(STDIN_FILENO, feeder->held.data + (feeder->read - feeder->dropped),
                             seen(feeder) - feeder->read);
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
    peek_free(feeder->peek);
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

/* A file is left where the last run stands. Of a pipe, what any run has read is gone. */
static void take_what_was_read(struct feeder *feeder)
{
    if (feeder->start >= 0 && feeder->read != feeder->taken)
        lseek(STDIN_FILENO, feeder->start + (off_t)feeder->read, SEEK_SET);
    else if (feeder->peek && feeder->read > feeder->taken)
        peek_consume(feeder->peek, feeder->read - feeder->taken);
    else
        return;
    feeder->taken = feeder->read;
}

void feeder_credit(struct feeder *feeder, const InputCredit *credit)
{
    if (credit->world != feeder->world)
        begin(feeder, credit->world);
    feeder->credit += credit->bytes;
    feeder->read = credit->read < feeder->sent ? credit->read : feeder->sent;
    feeder->read_is_final = credit->last;
    if (credit->last)
        feeder->credit = 0;
    take_what_was_read(feeder);
    advance(feeder);
}
