/* The ranks' standard output and error. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/os/pipes.h"
#include "supervisor/state.h"

enum {
    MAX_TERMINALS = 512, /* a host has about 4,000, for all its users */
    BUSY_READ = 32 << 10,
    LARGE_PIPE = 256 << 10,
    MAX_LARGE_PIPES = 64, /* a quarter of what the kernel lets a user have by default */
    PEEK_SIZE = 4096,
};

static int number_of(const struct host_stream *stream)
{
    return (int)(stream - stream->rank->streams) + 1;
}

static void close_stream(struct host_stream *stream)
{
    if (!stream->event)
        return;
    stream->rank->world->host->terminals -= stream->terminal;
    stream->rank->world->host->enlarged_pipes -= stream->enlarged;
    host_close_event(&stream->event);
}

void host_close_streams(struct host_rank *rank)
{
    close_stream(&rank->streams[0]);
    close_stream(&rank->streams[1]);
    host_input_close(rank);
}

/* Gives 0 at the end and -1 if nothing is there. A terminal yields only 4 KB at a time. */
static ssize_t read_stream(const struct host_stream *stream, char *data, size_t room)
{
    size_t total = 0;
    ssize_t size;

    while ((size = read(event_get_fd(stream->event), data + total, room - total)) > 0) {
        total += size;
        if (!stream->terminal || total == room)
            break;
    }
    if (total)
        return (ssize_t)total;
    return size < 0 && errno == EAGAIN ? -1 : 0;
}

/* Returns whether there was data. May free the world, unless one of its ranks is still to be reported. */
static bool forward(struct host_stream *stream, size_t room)
{
    const struct host_rank *rank = stream->rank;
    struct host *host = rank->world->host;

    room = room < HOST_READ_SIZE ? room : HOST_READ_SIZE;
    ssize_t size = room ? read_stream(stream, host->scratch, room) : -1;
    if (size < 0)
        return false;
    if (size == 0) {
        close_stream(stream);
    } else if (size >= BUSY_READ && !stream->enlarged && !stream->terminal &&
               host->enlarged_pipes < MAX_LARGE_PIPES) {
        if (fcntl(event_get_fd(stream->event), F_GETPIPE_SZ) < LARGE_PIPE)
            fcntl(event_get_fd(stream->event), F_SETPIPE_SZ, LARGE_PIPE);
        stream->enlarged = true;
        host->enlarged_pipes++;
    }
    node_output(host->node, rank->world->id, rank->id, number_of(stream), host->scratch, size,
                (size_t)size < room, clock_now());
    host_rearm(host);
    return size > 0;
}

static size_t room_of(const struct host_stream *stream)
{
    const struct host_world *world = stream->rank->world;

    return node_output_room(world->host->node, world->id, stream->rank->id, number_of(stream));
}

static void on_output(evutil_socket_t fd, short what, void *stream)
{
    forward(stream, room_of(stream));
}

void host_pump(struct host_rank *rank)
{
    for (struct host_stream *stream = rank->streams; stream < rank->streams + 2; stream++)
        while (stream->event && forward(stream, room_of(stream)))
            continue;
}

ProtobufCBinaryData host_unread_errors(struct host_rank *rank)
{
    struct host_stream *stream = &rank->streams[1];
    char *scratch = rank->world->host->scratch;
    size_t size = 0;

    if (stream->event && stream->terminal)
        forward(stream, HOST_READ_SIZE); /* there is no peeking, and it holds little: this goes on credit */
    else if (stream->event)
        size = pipes_peek_end(event_get_fd(stream->event), scratch, PEEK_SIZE);
    return (ProtobufCBinaryData){size, (uint8_t *)scratch};
}

void host_watch(void *ctx, uint32_t world, uint32_t rank, int stream, bool on)
{
    struct event *event = host_find(ctx, world, rank)->streams[stream - 1].event;

    if (event && on)
        event_add(event, NULL);
    else if (event)
        event_del(event);
}

bool host_has_output(void *ctx, uint32_t world, uint32_t rank, int stream)
{
    const struct event *event = host_find(ctx, world, rank)->streams[stream - 1].event;

    return event && pipes_readable(event_get_fd(event));
}

static bool open_output(struct host_rank *rank, int number, int *fd)
{
    const struct host_world *world = rank->world;
    struct host *host = world->host;
    const JobSpec *spec = world->start->spec;
    bool by_lines =
        spec->stdout_terminal || world->apps[world->request.apps[rank - world->ranks]].buffering.terminal;
    struct host_stream *stream = &rank->streams[number - 1];
    struct channel channel;

    /* Standard error is unbuffered anyway, so it leaves the last terminals to standard output. */
    stream->terminal = (number == 1 ? by_lines && host->terminals < MAX_TERMINALS
                                    : spec->stderr_terminal && host->terminals < MAX_TERMINALS / 4) &&
                       pipes_terminal(&channel, spec->terminal_rows, spec->terminal_columns);
    if (!stream->terminal && !pipes_from_rank(&channel))
        return false;
    host->terminals += stream->terminal;
    stream->rank = rank;
    stream->event = event_new(host->loop, channel.node, EV_READ | EV_PERSIST, on_output, stream);
    *fd = channel.rank;
    return true;
}

bool host_open_streams(struct host_rank *rank, int fds[3])
{
    return host_input_open(rank, &fds[0]) && open_output(rank, 1, &fds[1]) && open_output(rank, 2, &fds[2]);
}
