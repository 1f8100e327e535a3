/* Standard input on its way from the head to the rank that reads it, and the count of what it has read. A
 * process that the rank leaves behind may go on reading until the world is drained. */
#include "supervisor/core/state.h"

enum {
    INPUT_WINDOW = 256 << 10
};

static void report(struct local_world *world, size_t credit, bool last)
{
    const struct local_job *local = world->local;
    struct local_input *input = &world->input;
    size_t unread = local->ops->unread(local->ctx, world->id, world->fed_rank);
    /* A rank can write into its own input, through /dev/stdin. */
    uint64_t read = unread < input->written - input->read ? input->written - unread : input->read;

    if (!credit && !last && read == input->read)
        return;
    input->read = read;
    local->ops->send(local->ctx, &(InputCredit){WIRE(input_credit), .job = world->job, .world = world->id,
                                                .bytes = credit, .read = read, .last = last}
                                      .base);
}

/* Returns how much of the waiting input went into the rank's pipe. */
static size_t write_waiting(struct local_world *world)
{
    const struct local_job *local = world->local;
    struct local_input *input = &world->input;
    ssize_t written = 0;

    if (input->waiting.size)
        written = local->ops->feed(local->ctx, world->id, world->fed_rank,
                                   (const uint8_t *)input->waiting.data, input->waiting.size);
    if (written < 0) {
        buf_clear(&input->waiting);
        input->ended = input->closed = true;
        return 0;
    }
    buf_drop(&input->waiting, written);
    input->written += written;
    if (input->ended && !input->waiting.size && !input->closed) {
        local->ops->feed(local->ctx, world->id, world->fed_rank, NULL, 0);
        input->closed = true;
    }
    return written;
}

static void feed(struct local_world *world)
{
    if (world->fed_rank == ID_NONE || !world->announced)
        return;
    size_t written = write_waiting(world);
    report(world, world->input.ended ? 0 : written, false);
}

void local_job_invite_input(struct local_world *world)
{
    if (world->fed_rank != ID_NONE)
        report(world, INPUT_WINDOW, false);
    feed(world);
}

void local_job_finish_input(struct local_world *world)
{
    if (world->fed_rank != ID_NONE)
        report(world, 0, true);
}

void local_job_take_input(struct local_job *local, const Input *input)
{
    struct local_world *world = map_get(&local->worlds, input->world);

    if (!world || world->job != input->job || world->fed_rank == ID_NONE || world->input.ended)
        return;
    if (input->data.len)
        buf_add(&world->input.waiting, input->data.data, input->data.len);
    else
        world->input.ended = true;
    feed(world);
}

void local_job_input_ready(struct local_job *local, uint32_t world_id)
{
    struct local_world *world = map_get(&local->worlds, world_id);

    if (world)
        feed(world);
}
