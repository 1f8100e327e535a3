/* Which node has which rank, in a form whose size does not grow with a regular job.
 *
 * World.layout is a list of blocks of four numbers: first node, nodes, each, rounds. A block gives `each`
 * consecutive ranks to each of `nodes` consecutive nodes, and does so `rounds` times. */
#pragma once

#include "lib/base/idset.h"
#include "lib/wire/msg.h"

/* Fills `world->layout`, on the heap, from the node of each of its `size` ranks. */
void layout_encode(World *world, const uint32_t *node_of);
/* The node of each rank. The caller frees it. */
uint32_t *layout_expand(const World *world);
void layout_ranks_on(const World *world, uint32_t node, struct idset *ranks);
void layout_nodes(const World *world, struct idset *nodes);
/* The index of the app that a rank runs. */
uint32_t layout_app_of(const World *world, uint32_t rank);
/* Whether a fence of the whole world will pass World.fence_limit, if all bring as much as one node's `ranks`.
 */
bool layout_exceeds_fence_limit(const World *world, size_t ranks, size_t bytes);
