#include "supervisor/stdin.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/os/pipes.h"
#include "lib/wire/rank_ranges.h"
#include "supervisor/state.h"

enum {
    READ_SIGNAL = SIGWINCH, /* instead of SIGIO, which would kill if it came at the wrong moment */
    MAX_SIGNALS = 128,      /* after each write; a rank that reads byte by byte would cause one for each */
    MIN_POLL_US = 1000,
    MAX_POLL_US = 100000
};

/* The client may be unable to send more until it hears that the rank has emptied its pipe. The kernel wakes a
 * writer only if the pipe was full, but it can signal each read. A timer, which slows down, finds the reads
 * that are not signalled: Linux 5.5 to 5.13 leaves most of them out. */
struct supervised_input {
    struct event *room; /* owns the writing end; NULL after the end of the input */
    int reading_end;    /* keeps what is unread countable when all other ends are closed */
    struct event *signal, *poll;
    int signals_left, poll_us;
};

static size_t count_unread(const struct supervised_input *input)
{
    int unread;

    return ioctl(input->reading_end, FIONREAD, &unread) == 0 ? unread : 0;
}

static void allow_signals(struct supervised_input *input, int count)
{
    if (input->room && !count != !input->signals_left)
        fcntl(event_get_fd(input->room), F_SETFL, O_NONBLOCK | (count ? O_ASYNC : 0));
    input->signals_left = count;
}

static void on_input_ready(evutil_socket_t fd, short what, void *arg)
{
    const struct supervised_rank *rank = arg;

    local_job_input_ready(rank->world->supervisor->local, rank->world->id);
}

static void on_read_signal(evutil_socket_t signo, short what, void *arg)
{
    struct supervised_input *input = ((struct supervised_rank *)arg)->input;

    if (!input->signals_left) /* it is for another world's pipe */
        return;
    bool empty = count_unread(input) == 0;
    allow_signals(input, empty ? 0 : input->signals_left - 1);
    if (empty)
        on_input_ready(-1, 0, arg);
}

ssize_t supervisor_write_input(void *ctx, uint32_t world, uint32_t rank_id, const uint8_t *data, size_t size)
{
    struct supervised_input *input = supervisor_find_rank(ctx, world, rank_id)->input;

    if (!input || !input->room)
        return -1;
    ssize_t written = size ? write(event_get_fd(input->room), data, size) : 0;
    if (!size || (written < 0 && errno != EAGAIN)) {
        supervisor_close_event(&input->room);
        return -1;
    }
    if (written < (ssize_t)size)
        event_add(input->room, NULL);
    allow_signals(input, written < (ssize_t)size ? 0 : MAX_SIGNALS);
    if (written <= 0)
        return 0;
    input->poll_us = MIN_POLL_US;
    return written;
}

size_t supervisor_unread_input(void *ctx, uint32_t world, uint32_t rank_id)
{
    struct supervised_input *input = supervisor_find_rank(ctx, world, rank_id)->input;
    size_t unread = input ? count_unread(input) : 0;

    if (unread == 0)
        return 0;
    event_add(input->poll, &(struct timeval){.tv_usec = input->poll_us});
    if (input->poll_us < MAX_POLL_US)
        input->poll_us += input->poll_us / 4;
    return unread;
}

/* To the loop's thread, which is the process's first. */
static void direct_signals_here(int fd)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, READ_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    fcntl(fd, F_SETSIG, READ_SIGNAL);
    fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, getpid()});
}

static bool open_pipe(struct supervised_rank *rank, int *fd)
{
    struct event_base *loop = rank->world->supervisor->loop;
    struct rank_pipe channel;

    if (!pipes_to_rank(&channel))
        return false;
    int reading_end = fcntl(channel.rank, F_DUPFD_CLOEXEC, 0);
    if (reading_end < 0) {
        close(channel.supervisor);
        close(channel.rank);
        return false;
    }
    rank->input = xmalloc(sizeof *rank->input);
    *rank->input =
        (struct supervised_input){.room = event_new(loop, channel.supervisor, EV_WRITE, on_input_ready, rank),
                                  .reading_end = reading_end,
                                  .signal = evsignal_new(loop, READ_SIGNAL, on_read_signal, rank),
                                  .poll = evtimer_new(loop, on_input_ready, rank),
                                  .poll_us = MIN_POLL_US};
    direct_signals_here(channel.supervisor);
    event_add(rank->input->signal, NULL);
    *fd = channel.rank;
    return true;
}

bool supervisor_input_open(struct supervised_rank *rank, int *fd)
{
    const Start *start = rank->world->start;
    struct supervisor *supervisor = rank->world->supervisor;

    if (!rank_reads_input(start->spec, rank->id)) {
        *fd = supervisor->dev_null;
    } else if (start->inherit_stdin) {
        *fd = STDIN_FILENO;
        return !start->restart_count || start->spec->stdin_start < 0 ||
               lseek(STDIN_FILENO, start->spec->stdin_start, SEEK_SET) >= 0;
    } else {
        return open_pipe(rank, fd);
    }
    return true;
}

void supervisor_input_close(struct supervised_rank *rank)
{
    if (!rank->input)
        return;
    supervisor_close_event(&rank->input->room);
    close(rank->input->reading_end);
    event_free(rank->input->signal);
    event_free(rank->input->poll);
    free(rank->input);
    rank->input = NULL;
}
