#include "supervisor/stdout.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/os/arena.h"
#include "lib/os/pipes.h"
#include "supervisor/hang_watch.h"
#include "supervisor/state.h"
#include "supervisor/stdin.h"

enum {
    MAX_TERMINALS = 512, /* a host has about 4,000, for all its users */
    BUSY_READ = 32 << 10,
    LARGE_PIPE = 256 << 10,
    MAX_LARGE_PIPES = 64, /* a quarter of what the kernel lets a user have by default */
    PEEK_SIZE = 4096,
    ENVELOPE_ROOM = 64,
    HEADROOM = 4096, /* before a read of a busy stream: the envelope, and the start of its first line */
};

static int number_of(const struct supervised_stream *stream)
{
    return (int)(stream - stream->rank->streams) + 1;
}

static void close_stream(struct supervised_stream *stream)
{
    if (!stream->event)
        return;
    stream->rank->world->supervisor->terminals -= stream->terminal;
    stream->rank->world->supervisor->enlarged_pipes -= stream->enlarged;
    supervisor_close_event(&stream->event);
}

void supervisor_close_streams(struct supervised_rank *rank)
{
    close_stream(&rank->streams[0]);
    close_stream(&rank->streams[1]);
    supervisor_input_close(rank);
}

/* Gives 0 at the end and -1 if nothing is there. A terminal yields only 4 KB at a time. */
static ssize_t read_stream(const struct supervised_stream *stream, char *data, size_t room)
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

static void enlarge(struct supervised_stream *stream)
{
    struct supervisor *supervisor = stream->rank->world->supervisor;

    if (stream->enlarged || stream->terminal || supervisor->enlarged_pipes == MAX_LARGE_PIPES)
        return;
    if (fcntl(event_get_fd(stream->event), F_GETPIPE_SZ) < LARGE_PIPE)
        fcntl(event_get_fd(stream->event), F_SETPIPE_SZ, LARGE_PIPE);
    stream->enlarged = true;
    supervisor->enlarged_pipes++;
}

/* Returns whether there was data. May free the world, unless one of its ranks is still to be reported. */
static bool forward(struct supervised_stream *stream, size_t room)
{
    const struct supervised_rank *rank = stream->rank;
    struct supervisor *supervisor = rank->world->supervisor;

    room = room < SUPERVISOR_READ_SIZE ? room : SUPERVISOR_READ_SIZE;
    struct blob *bulk = stream->enlarged ? arena_blob_new(HEADROOM + room) : NULL;
    char *data = bulk ? (char *)bulk->data + HEADROOM : supervisor->scratch;
    ssize_t size = room ? read_stream(stream, data, room) : -1;

    if (size == 0)
        close_stream(stream);
    if (size > 0)
        hang_watch_progress(supervisor->hang_watch);
    if (size >= BUSY_READ) { /* less would hold a large buffer for little */
        enlarge(stream);
        supervisor->bulk_read = bulk;
    }
    if (size >= 0) {
        struct stream_read read = {data, size, bulk ? HEADROOM - ENVELOPE_ROOM : 0, (size_t)size < room};

        local_job_output(supervisor->local, rank->world->id, rank->id, number_of(stream), read, clock_now());
        supervisor_rearm(supervisor);
    }
    supervisor->bulk_read = NULL;
    blob_unref(bulk);
    return size > 0;
}

/* Only the first message of a read may write before its data: a second would overwrite the first. */
struct blob *supervisor_pack_output(struct supervisor *supervisor, const Output *output)
{
    struct blob *packed = supervisor->bulk_read ? msg_pack_around(output, supervisor->bulk_read) : NULL;

    supervisor->bulk_read = NULL;
    return packed ? packed : msg_pack_with(&output->base, arena_blob_new);
}

static size_t room_of(const struct supervised_stream *stream)
{
    const struct supervised_world *world = stream->rank->world;

    return local_job_output_room(world->supervisor->local, world->id, stream->rank->id, number_of(stream));
}

static void on_output(evutil_socket_t fd, short what, void *stream)
{
    forward(stream, room_of(stream));
}

void supervisor_drain_output(struct supervised_rank *rank)
{
    for (struct supervised_stream *stream = rank->streams; stream < rank->streams + 2; stream++)
        while (stream->event && forward(stream, room_of(stream)))
            continue;
}

ProtobufCBinaryData supervisor_unread_errors(struct supervised_rank *rank)
{
    struct supervised_stream *stream = &rank->streams[1];
    char *scratch = rank->world->supervisor->scratch;
    size_t size = 0;

    /* A terminal cannot be peeked at. It holds little, so that is forwarded beyond the credit. */
    if (stream->event && stream->terminal)
        forward(stream, SUPERVISOR_READ_SIZE);
    else if (stream->event)
        size = pipes_peek_end(event_get_fd(stream->event), scratch, PEEK_SIZE);
    return (ProtobufCBinaryData){size, (uint8_t *)scratch};
}

void supervisor_watch_stream(void *ctx, uint32_t world, uint32_t rank, int stream, bool on)
{
    struct event *event = supervisor_find_rank(ctx, world, rank)->streams[stream - 1].event;

    if (event && on)
        event_add(event, NULL);
    else if (event)
        event_del(event);
}

bool supervisor_has_output(void *ctx, uint32_t world, uint32_t rank, int stream)
{
    const struct event *event = supervisor_find_rank(ctx, world, rank)->streams[stream - 1].event;

    return event && pipes_readable(event_get_fd(event));
}

static bool open_output(struct supervised_rank *rank, int number, int *fd)
{
    const struct supervised_world *world = rank->world;
    struct supervisor *supervisor = world->supervisor;
    const JobSpec *spec = world->start->spec;
    bool by_lines = spec->stdout_terminal || rank->app->buffering.terminal;
    struct supervised_stream *stream = &rank->streams[number - 1];
    struct rank_pipe channel;

    /* Standard error is unbuffered anyway, so it leaves the last terminals to standard output. */
    stream->terminal = (number == 1 ? by_lines && supervisor->terminals < MAX_TERMINALS
                                    : spec->stderr_terminal && supervisor->terminals < MAX_TERMINALS / 4) &&
                       pipes_terminal(&channel, spec->terminal_rows, spec->terminal_columns);
    if (!stream->terminal && !pipes_from_rank(&channel))
        return false;
    supervisor->terminals += stream->terminal;
    stream->rank = rank;
    stream->event = event_new(supervisor->loop, channel.supervisor, EV_READ | EV_PERSIST, on_output, stream);
    *fd = channel.rank;
    return true;
}

bool supervisor_open_streams(struct supervised_rank *rank, int fds[3])
{
    return supervisor_input_open(rank, &fds[0]) && open_output(rank, 1, &fds[1]) &&
           open_output(rank, 2, &fds[2]);
}
