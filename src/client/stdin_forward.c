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
struct stdin_forward {
    struct sink head;
    uint32_t job, world;
    struct peek *peek;
    struct worker *worker;
    struct event *readable; /* without a descriptor for what is always readable */
    struct timer *retry;
    size_t credit;
    bool is_terminal, reading, at_end, told_end, orphaned;

    off_t start;     /* in a file that may be read again; else -1 */
    struct buf held; /* what has been seen, but for the first `dropped` bytes */
    bool replays;    /* a restart must get all of it again */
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

static void send_input(struct stdin_forward *forward, const char *data, size_t size)
{
    sink_send(forward->head, &(Input){WIRE(input), .job = forward->job, .world = forward->world,
                                      .data = {size, (uint8_t *)data}}
                                  .base);
}

static uint64_t seen(const struct stdin_forward *forward)
{
    return forward->dropped + forward->held.size;
}

static void send_held(struct stdin_forward *forward)
{
    size_t unsent = seen(forward) - forward->sent;
    size_t size = unsent < forward->credit ? unsent : forward->credit;

    if (size == 0)
        return;
    send_input(forward, forward->held.data + (forward->sent - forward->dropped), size);
    forward->sent += size;
    forward->credit -= size;
}

/* What was typed is held until the rank has read it, so that the terminal can have the rest back. */
static void drop_held(struct stdin_forward *forward)
{
    uint64_t needless = forward->is_terminal ? forward->read : forward->sent;

    forward->keeps &= forward->read <= MAX_KEPT_MIB << 20;
    if (forward->keeps || needless <= forward->dropped)
        return;
    buf_drop(&forward->held, needless - forward->dropped);
    forward->dropped = needless;
}

static void advance(void *ctx)
{
    struct stdin_forward *forward = ctx;

    if (forward->told_end)
        return;
    send_held(forward);
    drop_held(forward);
    if (forward->reading || forward->credit == 0)
        return;
    if (forward->at_end) {
        forward->told_end = true;
        send_input(forward, NULL, 0);
    } else if (event_get_fd(forward->readable) < 0 || (forward->peek && forward->taken < seen(forward))) {
        /* A pipe that still holds what has been seen is always readable too. */
        event_active(forward->readable, EV_READ, 0);
    } else {
        event_del(forward->readable); /* adding does nothing to an event that is active */
        event_add(forward->readable, NULL);
    }
}

static off_t next_offset(const struct stdin_forward *forward)
{
    return forward->start < 0 ? -1 : forward->start + (off_t)seen(forward);
}

static void read_some(void *arg)
{
    struct stdin_forward *forward = arg;

    if (forward->peek)
        forward->size =
            peek_read(forward->peek, seen(forward) - forward->taken, forward->data, forward->wanted);
    else if (forward->offset >= 0)
        forward->size = pread(STDIN_FILENO, forward->data, forward->wanted, forward->offset);
    else
        forward->size = read(STDIN_FILENO, forward->data, forward->wanted);
    forward->errnum = errno;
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
static void give_up(struct stdin_forward *forward, char *text)
{
    sink_send(forward->head,
              &(Stop){WIRE(stop), .job = forward->job, .why = STOP__WHY__BAD_STREAM, .text = text}.base);
    forward->told_end = true;
    free(text);
}

static void on_read(void *arg)
{
    struct stdin_forward *forward = arg;
    struct stat about;

    forward->reading = false;
    if (forward->orphaned)
        return;
    if (forward->offset != next_offset(forward)) {
        /* It was read for a run that has ended. */
    } else if (forward->size > 0) {
        buf_add(&forward->held, forward->data, forward->size);
    } else if (forward->size < 0 && (forward->errnum == EAGAIN || in_background())) {
        timer_set(forward->retry, clock_now() + RETRY_MS);
        return;
    } else if (forward->size < 0 && forward->errnum != EBADF && fstat(STDIN_FILENO, &about) == 0 &&
               S_ISREG(about.st_mode)) {
        give_up(forward, xasprintf("cannot read standard input: %s", strerror(forward->errnum)));
    } else { /* also a terminal that has hung up, and what nohup leaves, which cannot be read */
        forward->at_end = true;
    }
    advance(forward);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct stdin_forward *forward = arg;

    if (in_background() || has_pager()) {
        timer_set(forward->retry, clock_now() + RETRY_MS);
    } else if (forward->credit && !forward->reading) {
        forward->reading = true;
        forward->wanted = forward->credit < READ_SIZE ? forward->credit : READ_SIZE;
        forward->offset = next_offset(forward);
        if (forward->peek) {
            read_some(forward);
            on_read(forward);
        } else {
            worker_run(forward->worker, read_some, on_read, forward);
        }
    }
}

static bool must_keep(const JobSpec *spec)
{
    return spec->restarts && spec->stdin_start < 0;
}

bool stdin_forward_is_needed(const JobSpec *spec)
{
    return isatty(STDIN_FILENO) || must_keep(spec) || spec->n_stdin_ranks > 0;
}

struct stdin_forward *stdin_forward_new(struct event_base *loop, struct sink head, uint32_t job,
                                        const JobSpec *spec)
{
    struct stdin_forward *forward = xcalloc(1, sizeof *forward);
    struct stat about;
    mode_t mode = fstat(STDIN_FILENO, &about) == 0 ? about.st_mode : 0;
    bool waits = S_ISFIFO(mode) || S_ISSOCK(mode) || isatty(STDIN_FILENO);

    forward->head = head;
    forward->job = job;
    forward->peek = peek_new(STDIN_FILENO);
    forward->is_terminal = isatty(STDIN_FILENO);
    forward->start = S_ISREG(mode) || S_ISBLK(mode) || spec->restarts ? spec->stdin_start : -1;
    forward->keeps = forward->replays = must_keep(spec);
    forward->worker = worker_new(loop);
    forward->readable = event_new(loop, waits ? STDIN_FILENO : -1, waits ? EV_READ : 0, on_readable, forward);
    forward->retry = timer_new(loop, advance, forward);
    return forward;
}

bool stdin_forward_restore_typeahead(struct stdin_forward *forward)
{
    if (!forward || !forward->is_terminal || forward->read < forward->dropped ||
        forward->read == seen(forward))
        return true;
    /* Without the final count, the shell might get a line that was the rank's. */
    return forward->read_is_final && !forward->reading && tcgetpgrp(STDIN_FILENO) == getpgrp() &&
           typeahead_restore(STDIN_FILENO, forward->held.data + (forward->read - forward->dropped),
                             seen(forward) - forward->read);
}

void stdin_forward_free(struct stdin_forward *forward)
{
    if (!forward)
        return;
    event_free(forward->readable);
    timer_free(forward->retry);
    buf_clear(&forward->held);
    forward->orphaned = true;
    if (forward->reading) /* the thread may stay in its read until the process ends */
        return;
    peek_free(forward->peek);
    worker_free(forward->worker);
    free(forward);
}

static void begin(struct stdin_forward *forward, uint32_t world)
{
    forward->world = world;
    forward->credit = forward->sent = 0;
    forward->told_end = false;
    if (forward->start >= 0) {
        buf_clear(&forward->held);
        forward->dropped = 0;
        forward->at_end = false;
    } else if (!forward->replays) { /* after tutti restart: the new ranks get what is still to be read */
        buf_clear(&forward->held);
        forward->dropped = forward->read = forward->taken = 0;
        forward->at_end = false;
    } else if (forward->dropped) {
        give_up(forward, xasprintf("cannot restart: more than %d MiB came through a pipe on standard input\n"
                                   "a file can be read again at any size: give it with '< FILE'",
                                   MAX_KEPT_MIB));
    }
}

/* A file is left where the last run stands. Of a pipe, what any run has read is gone. */
static void take_what_was_read(struct stdin_forward *forward)
{
    if (forward->start >= 0 && forward->read != forward->taken)
        lseek(STDIN_FILENO, forward->start + (off_t)forward->read, SEEK_SET);
    else if (forward->peek && forward->read > forward->taken)
        peek_consume(forward->peek, forward->read - forward->taken);
    else
        return;
    forward->taken = forward->read;
}

void stdin_forward_credit(struct stdin_forward *forward, const InputCredit *credit)
{
    if (credit->world != forward->world)
        begin(forward, credit->world);
    forward->credit += credit->bytes;
    forward->read = credit->read < forward->sent ? credit->read : forward->sent;
    forward->read_is_final = credit->last;
    if (credit->last)
        forward->credit = 0;
    take_what_was_read(forward);
    advance(forward);
}
