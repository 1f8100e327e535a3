/* A world's hosts, and which of them has a rank. Time and memory grow with the hosts and not with the ranks.
 */
#pragma once

#include "lib/base/vec.h"
#include "lib/wire/msg.h"

struct world_host {
    uint32_t node;
    uint32_t size, leader;      /* how many ranks it has, and the lowest */
    const char *name, *aliases; /* the latter between commas */
};

struct world_hosts {
    struct world_host *items; /* in ascending order of node */
    size_t count;
    VEC(struct placed_block) blocks;
    char *names, *aliases;
};

/* It keeps nothing of `world`. */
struct world_hosts world_hosts_of(const World *world);
/* Takes a zeroed one too. */
void world_hosts_clear(struct world_hosts *hosts);
/* NULL if the world has no rank there. */
struct world_host *world_host_of_node(const struct world_hosts *hosts, uint32_t node);
/* `rank` must be one of the world's. */
struct world_host *world_host_of_rank(const struct world_hosts *hosts, uint32_t rank);
/* How many lower ranks its host has. */
uint32_t world_local_rank(const struct world_hosts *hosts, uint32_t rank);
