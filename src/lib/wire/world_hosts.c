#include "lib/wire/world_hosts.h"

#include "lib/wire/layout.h"

/* A block of World.layout, and the first of its ranks. */
struct placed_block {
    uint32_t first, nodes, each, rounds;
    uint32_t base;
};

static const char *next_field(char **rest, const char *separator)
{
    const char *field = strsep(rest, separator);

    return field ? field : "";
}

static void add_block(struct world_hosts *hosts, struct placed_block block)
{
    struct world_host *host = world_host_of_node(hosts, block.first);

    for (uint32_t i = 0; i < block.nodes; i++, host++) {
        if (host->size == 0)
            host->leader = block.base + i * block.each;
        host->size += block.each * block.rounds;
    }
    VEC_PUSH(&hosts->blocks, block);
}

struct world_hosts world_hosts_of(const World *world)
{
    struct world_hosts hosts = {.names = xstrdup(world->hosts), .aliases = xstrdup(world->aliases)};
    char *names = hosts.names, *aliases = hosts.aliases;
    struct idset nodes = {0};

    layout_nodes(world, &nodes);
    hosts.items = xcalloc(idset_count(&nodes), sizeof *hosts.items);
    IDSET_EACH (node, &nodes)
        hosts.items[hosts.count++] = (struct world_host){
            .node = node, .name = next_field(&names, ","), .aliases = next_field(&aliases, ";")};
    idset_clear(&nodes);

    uint32_t base = 0;
    for (size_t i = 0; i + 4 <= world->n_layout; i += 4) {
        const uint32_t *words = world->layout + i;
        struct placed_block block = {words[0], words[1], words[2], words[3], base};

        add_block(&hosts, block);
        base += block.nodes * block.each * block.rounds;
    }
    return hosts;
}

void world_hosts_clear(struct world_hosts *hosts)
{
    VEC_CLEAR(&hosts->blocks);
    free(hosts->items);
    free(hosts->names);
    free(hosts->aliases);
    *hosts = (struct world_hosts){0};
}

static int compare_node(const void *key, const void *item)
{
    uint32_t node = *(const uint32_t *)key, other = ((const struct world_host *)item)->node;

    return (node > other) - (node < other);
}

struct world_host *world_host_of_node(const struct world_hosts *hosts, uint32_t node)
{
    return bsearch(&node, hosts->items, hosts->count, sizeof *hosts->items, compare_node);
}

static int compare_rank(const void *key, const void *item)
{
    const struct placed_block *block = item;
    uint32_t rank = *(const uint32_t *)key;

    return rank < block->base ? -1 : rank - block->base >= block->nodes * block->each * block->rounds;
}

struct world_host *world_host_of_rank(const struct world_hosts *hosts, uint32_t rank)
{
    const struct placed_block *block =
        bsearch(&rank, hosts->blocks.items, hosts->blocks.count, sizeof *block, compare_rank);

    return world_host_of_node(hosts, block->first + (rank - block->base) / block->each % block->nodes);
}

uint32_t world_local_rank(const struct world_hosts *hosts, uint32_t rank)
{
    uint32_t node = world_host_of_rank(hosts, rank)->node, lower = 0;

    VEC_EACH (block, &hosts->blocks) {
        if (compare_rank(&rank, block) == 0)
            return lower + (rank - block->base) / (block->nodes * block->each) * block->each +
                   (rank - block->base) % block->each;
        if (node - block->first < block->nodes)
            lower += block->each * block->rounds;
    }
    return lower;
}
