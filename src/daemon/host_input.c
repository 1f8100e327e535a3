#include "daemon/host_input.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/host_state.h"
#include "os/pipes.h"

struct host_input {
    struct event *room; /* owns the pipe */
};

static void on_input_room(evutil_socket_t fd, short what, void *arg)
{
    const struct host_rank *rank = arg;

    node_input_ready(rank->world->host->node, rank->world->id);
}

ssize_t host_feed(void *ctx, uint32_t world, uint32_t rank_id, const uint8_t *data, size_t size)
{
    struct host_rank *rank = host_find(ctx, world, rank_id);

    if (!rank->input)
        return -1;
    ssize_t written = size ? write(event_get_fd(rank->input->room), data, size) : 0;
    if (!size || (written < 0 && errno != EAGAIN)) {
        host_input_close(rank);
        return -1;
    }
    if (written < (ssize_t)size)
        event_add(rank->input->room, NULL);
    return written > 0 ? written : 0;
}

bool host_input_open(struct host_rank *rank, int *fd)
{
    const Start *start = rank->world->start;
    struct host *host = rank->world->host;
    struct channel channel;

    if (start->spec->stdin_rank != (int32_t)rank->id) {
        *fd = host->dev_null;
    } else if (start->inherit_stdin) {
        *fd = STDIN_FILENO;
        return !start->restart_count || lseek(STDIN_FILENO, start->spec->stdin_start, SEEK_SET) >= 0;
    } else {
        if (!pipes_to_rank(&channel))
            return false;
        rank->input = xmalloc(sizeof *rank->input);
        rank->input->room = event_new(host->loop, channel.node, EV_WRITE, on_input_room, rank);
        *fd = channel.rank;
    }
    return true;
}

void host_input_close(struct host_rank *rank)
{
    if (!rank->input)
        return;
    host_close_event(&rank->input->room);
    free(rank->input);
    rank->input = NULL;
}
