/* A node's part of its host, where other launches of the allocation may have nodes too.
 *
 * A launch that finds a host empty spreads over all its processors, but claims only a slot's worth for each
 * rank. The rest is borrowed: ranks are moved off what another launch claims later, and back once that has
 * ended. */
#pragma once

#include "lib/os/loop.h"
#include "lib/placement/bind.h"

struct host_claim;

/* What the other launches have on this host. */
struct host_neighbours {
    uint32_t ranks;
    VEC(struct binding) bindings; /* exclusive ones, not one for each rank */
};

struct host_claim *host_claim_new(struct event_base *loop, hwloc_topology_t topology, const char *host,
                                  const char *allocation);
void host_claim_free(struct host_claim *claim);
/* The result is valid, and stays true, until host_claim_unlock(), which must follow without waiting. */
const struct host_neighbours *host_claim_lock(struct host_claim *claim);
/* Between those two: adds a rank. Borrows what `binding` points to until it is removed, and takes `kept`, as
 * bind_keep() gives it. */
void host_claim_add(struct host_claim *claim, uint64_t key, const struct binding *binding,
                    hwloc_bitmap_t kept);
void host_claim_unlock(struct host_claim *claim);
void host_claim_remove(struct host_claim *claim, uint64_t key);
