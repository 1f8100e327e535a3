/* A world's hosts in the order of their lowest ranks. Programs take the first for rank 0's, which after a
 * spare has stepped in is not the lowest node. No I/O. */
#pragma once

#include "lib/wire/msg.h"

struct host_order {
    uint32_t count, own; /* `own` is the place of the node that has asked */
    uint32_t *ranks;     /* how many each has, and a final 0 */
    char *names;         /* between commas */
};

struct host_order host_order_of(const World *world, uint32_t own_node);
void host_order_clear(struct host_order *order);
