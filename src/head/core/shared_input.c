#include "head/core/shared_input.h"

#include "head/core/job.h"
#include "head/core/world.h"
#include "lib/wire/rank_ranges.h"

void shared_input_send(const struct world *world, const Input *input)
{
    MAP_EACH (entry, &world->input.granted)
        if (idset_has(&world->undrained, entry->id))
            head_to_node(world->job->head, entry->id, &input->base);
}

static void list_nodes(struct world *world)
{
    for (uint32_t rank = 0; rank < world->wire->size; rank++)
        if (rank_reads_input(world->job->spec, rank) &&
            !map_get(&world->input.granted, world->ranks[rank].node))
            map_put(&world->input.granted, world->ranks[rank].node, xcalloc(1, sizeof(uint64_t)));
}

static void tell_client(struct world *world, bool has_read_more)
{
    uint64_t least = UINT64_MAX;

    MAP_EACH (entry, &world->input.granted)
        if (idset_has(&world->undrained, entry->id) && *(uint64_t *)entry->value < least)
            least = *(uint64_t *)entry->value;
    bool last = least == UINT64_MAX;
    uint64_t more = last ? 0 : least - world->input.passed_on;

    if (world->input.finished || !(more || last || has_read_more))
        return;
    world->input.passed_on += more;
    world->input.finished = last;
    head_to_client(world->job->head, world->job->client,
                   &(InputCredit){WIRE(input_credit), .job = world->job->id, .world = world->wire->id,
                                  .bytes = more, .read = world->input.read, .last = last}
                        .base);
}

void shared_input_credit(struct head *head, uint32_t node, const InputCredit *credit)
{
    struct world *world = map_get(&head->worlds, credit->world);

    if (world && !world->input.granted.count)
        list_nodes(world);
    uint64_t *granted = world ? map_get(&world->input.granted, node) : NULL;
    if (!granted)
        return;
    bool has_read_more = credit->read > world->input.read;

    *granted = credit->last ? UINT64_MAX : *granted + credit->bytes;
    if (has_read_more)
        world->input.read = credit->read;
    tell_client(world, has_read_more);
}

void shared_input_advance(struct world *world)
{
    if (world->input.granted.count)
        tell_client(world, false);
}
