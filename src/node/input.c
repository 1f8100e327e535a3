/* Standard input on its way from the head to the rank that reads it. */
#include "node/state.h"

enum {
    INPUT_WINDOW = 256 << 10
};

static void give_credit(const struct node_world *world, size_t bytes)
{
    world->node->ops->send(
        world->node->ctx,
        &(InputCredit){WIRE(input_credit), .job = world->job, .world = world->id, .bytes = bytes}.base);
}

void node_drop_input(struct node_world *world)
{
    world->fed_rank = ID_NONE;
    buf_clear(&world->input);
}

static void feed(struct node_world *world)
{
    const struct node *node = world->node;

    if (world->fed_rank == ID_NONE || !world->announced)
        return;
    if (world->input.size) {
        ssize_t written = node->ops->feed(node->ctx, world->id, world->fed_rank,
                                          (const uint8_t *)world->input.data, world->input.size);

        if (written < 0) {
            node_drop_input(world);
            return;
        }
        buf_drop(&world->input, written);
        if (written > 0 && !world->input_ended)
            give_credit(world, written);
    }
    if (world->input_ended && !world->input.size) {
        node->ops->feed(node->ctx, world->id, world->fed_rank, NULL, 0);
        node_drop_input(world);
    }
}

void node_invite_input(struct node_world *world)
{
    if (world->fed_rank != ID_NONE)
        give_credit(world, INPUT_WINDOW);
    feed(world);
}

void node_take_input(struct node *node, const Input *input)
{
    struct node_world *world = map_get(&node->worlds, input->world);

    if (!world || world->job != input->job || world->fed_rank == ID_NONE || world->input_ended)
        return;
    if (input->data.len)
        buf_add(&world->input, input->data.data, input->data.len);
    else
        world->input_ended = true;
    feed(world);
}

void node_input_ready(struct node *node, uint32_t world_id)
{
    struct node_world *world = map_get(&node->worlds, world_id);

    if (world)
        feed(world);
}
