/* Standard input on its way from the head to the rank that reads it, and the count of what it has read. A
 * process that the rank leaves behind may go on reading until the world is drained. */
#include "supervisor/core/state.h"

enum {
    INPUT_WINDOW = 256 << 10
};

static void report(struct node_world *world, size_t credit, bool last)
{
    const struct node *node = world->node;
    struct node_input *input = &world->input;
    size_t unread = node->ops->unread(node->ctx, world->id, world->fed_rank);
    /* A rank can write into its own input, through /dev/stdin. */
    uint64_t read = unread < input->written - input->read ? input->written - unread : input->read;

    if (!credit && !last && read == input->read)
        return;
    input->read = read;
    node->ops->send(node->ctx, &(InputCredit){WIRE(input_credit), .job = world->job, .world = world->id,
                                              .bytes = credit, .read = read, .last = last}
                                    .base);
}

/* Returns how much of the waiting input went into the rank's pipe. */
static size_t write_waiting(struct node_world *world)
{
    const struct node *node = world->node;
    struct node_input *input = &world->input;
    ssize_t written = 0;

    if (input->waiting.size)
        written = node->ops->feed(node->ctx, world->id, world->fed_rank, (const uint8_t *)input->waiting.data,
                                  input->waiting.size);
    if (written < 0) {
        buf_clear(&input->waiting);
        input->ended = input->closed = true;
        return 0;
    }
    buf_drop(&input->waiting, written);
    input->written += written;
    if (input->ended && !input->waiting.size && !input->closed) {
        node->ops->feed(node->ctx, world->id, world->fed_rank, NULL, 0);
        input->closed = true;
    }
    return written;
}

static void feed(struct node_world *world)
{
    if (world->fed_rank == ID_NONE || !world->announced)
        return;
    size_t written = write_waiting(world);
    report(world, world->input.ended ? 0 : written, false);
}

void node_invite_input(struct node_world *world)
{
    if (world->fed_rank != ID_NONE)
        report(world, INPUT_WINDOW, false);
    feed(world);
}

void node_finish_input(struct node_world *world)
{
    if (world->fed_rank != ID_NONE)
        report(world, 0, true);
}

void node_take_input(struct node *node, const Input *input)
{
    struct node_world *world = map_get(&node->worlds, input->world);

    if (!world || world->job != input->job || world->fed_rank == ID_NONE || world->input.ended)
        return;
    if (input->data.len)
        buf_add(&world->input.waiting, input->data.data, input->data.len);
    else
        world->input.ended = true;
    feed(world);
}

void node_input_ready(struct node *node, uint32_t world_id)
{
    struct node_world *world = map_get(&node->worlds, world_id);

    if (world)
        feed(world);
}
