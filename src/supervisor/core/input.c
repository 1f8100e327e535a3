/* Standard input on its way from the head to the ranks that read it, and the count of what they have read.
 * A process that a rank leaves behind may go on reading until the world is drained. */
#include "supervisor/core/state.h"

enum {
    INPUT_WINDOW = 256 << 10
};

static void report(struct local_world *world, size_t credit, bool last)
{
    const struct local_job *local = world->local;
    struct local_input *input = &world->input;
    uint64_t read = input->read;

    VEC_EACH (reader, &input->readers) {
        size_t unread = local->ops->unread(local->ctx, world->id, reader->rank);

        /* A rank can write into its own input, through /dev/stdin. */
        if (unread < reader->written && reader->written - unread > read)
            read = reader->written - unread;
    }
    if (!credit && !last && read == input->read)
        return;
    input->read = read;
    local->ops->send(local->ctx, &(InputCredit){WIRE(input_credit), .job = world->job, .world = world->id,
                                                .bytes = credit, .read = read, .last = last}
                                      .base);
}

/* Returns how much of the waiting input the reader is done with. One that has ended holds no other back. */
static size_t write_to(struct local_world *world, struct local_reader *reader)
{
    const struct local_job *local = world->local;
    struct local_input *input = &world->input;

    if (reader->closed)
        return input->waiting.size;
    size_t done = reader->written - input->passed, left = input->waiting.size - done;
    ssize_t written = left ? local->ops->feed(local->ctx, world->id, reader->rank,
                                              (const uint8_t *)input->waiting.data + done, left)
                           : 0;
    if (written < 0) {
        reader->closed = true;
        input->ended |= !input->shared;
        return input->waiting.size;
    }
    reader->written += written;
    reader->closed = (size_t)written == left
                         ? input->ended
                         : input->shared && local_job_find(local, world->id, reader->rank, &world)->state ==
                                                LOCAL_RANK_ENDED;
    if (reader->closed)
        local->ops->feed(local->ctx, world->id, reader->rank, NULL, 0);
    return reader->closed ? input->waiting.size : done + written;
}

/* Returns how much of the waiting input all readers are done with. */
static size_t write_waiting(struct local_world *world)
{
    struct local_input *input = &world->input;
    size_t least = input->waiting.size;

    VEC_EACH (reader, &input->readers) {
        size_t done = write_to(world, reader);

        least = done < least ? done : least;
    }
    buf_drop(&input->waiting, least);
    input->passed += least;
    return least;
}

static void feed(struct local_world *world)
{
    if (!world->input.readers.count || !world->announced)
        return;
    size_t written = write_waiting(world);
    report(world, world->input.ended ? 0 : written, false);
}

void local_job_invite_input(struct local_world *world)
{
    if (world->input.readers.count)
        report(world, INPUT_WINDOW, false);
    feed(world);
}

void local_job_finish_input(struct local_world *world)
{
    if (world->input.readers.count)
        report(world, 0, true);
}

void local_job_take_input(struct local_job *local, const Input *input)
{
    struct local_world *world = map_get(&local->worlds, input->world);

    if (!world || world->job != input->job || !world->input.readers.count || world->input.ended)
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
