#include "lib/wire/layout.h"

struct block {
    uint32_t first, nodes, each, rounds;
};

enum {
    BLOCK_WORDS = 4
};

static struct block block_at(const World *world, size_t index)
{
    const uint32_t *words = world->layout + index * BLOCK_WORDS;

    return (struct block){words[0], words[1], words[2], words[3]};
}

static size_t block_count(const World *world)
{
    return world->n_layout / BLOCK_WORDS;
}

static uint32_t block_size(struct block block)
{
    return block.nodes * block.each * block.rounds;
}

static uint32_t block_node(struct block block, uint32_t offset)
{
    return block.first + offset / block.each % block.nodes;
}

/* Whether the ranks from `from` up to `to`, counted from the block's start, lie as the block would put them.
 */
static bool block_fits(struct block block, const uint32_t *node_of, uint32_t from, uint32_t to)
{
    while (from < to && node_of[from] == block_node(block, from))
        from++;
    return from == to;
}

static struct block longest_block(const uint32_t *node_of, uint32_t left)
{
    struct block block = {node_of[0], 1, 1, 1};

    while (block.each < left && node_of[block.each] == block.first)
        block.each++;
    for (struct block wider = block; wider.nodes++, block_size(wider) <= left; block = wider)
        if (!block_fits(wider, node_of, block_size(block), block_size(wider)))
            break;
    for (struct block longer = block; longer.rounds++, block_size(longer) <= left; block = longer)
        if (!block_fits(longer, node_of, block_size(block), block_size(longer)))
            break;
    return block;
}

void layout_encode(World *world, const uint32_t *node_of)
{
    for (uint32_t rank = 0; rank < world->size;) {
        struct block block = longest_block(node_of + rank, world->size - rank);

        WIRE_APPEND(world, layout, block.first);
        WIRE_APPEND(world, layout, block.nodes);
        WIRE_APPEND(world, layout, block.each);
        WIRE_APPEND(world, layout, block.rounds);
        rank += block_size(block);
    }
}

uint32_t *layout_expand(const World *world)
{
    uint32_t *node_of = xcalloc(world->size, sizeof *node_of), rank = 0;

    for (size_t i = 0; i < block_count(world); i++) {
        struct block block = block_at(world, i);

        for (uint32_t offset = 0; offset < block_size(block) && rank < world->size; offset++)
            node_of[rank++] = block_node(block, offset);
    }
    return node_of;
}

void layout_ranks_on(const World *world, uint32_t node, struct idset *ranks)
{
    uint32_t base = 0;

    for (size_t i = 0; i < block_count(world); i++) {
        struct block block = block_at(world, i);

        for (uint32_t round = 0; node - block.first < block.nodes && round < block.rounds; round++) {
            uint32_t first = base + (round * block.nodes + node - block.first) * block.each;

            idset_add_range(ranks, first, first + block.each - 1);
        }
        base += block_size(block);
    }
}

void layout_nodes(const World *world, struct idset *nodes)
{
    for (size_t i = 0; i < block_count(world); i++) {
        struct block block = block_at(world, i);

        idset_add_range(nodes, block.first, block.first + block.nodes - 1);
    }
}

uint32_t layout_app_of(const World *world, uint32_t rank)
{
    uint32_t app = 0;

    while (app + 1 < world->n_app_sizes && rank >= world->app_sizes[app])
        rank -= world->app_sizes[app++];
    return app;
}

bool layout_exceeds_fence_limit(const World *world, size_t ranks, size_t bytes)
{
    return world->fence_limit && (uint64_t)bytes * world->size > world->fence_limit * ranks;
}
