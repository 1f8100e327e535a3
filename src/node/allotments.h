/* Divides a host's slots, processors and GPUs among the ranks of all its jobs, and keeps them apart from
 * those of the allocation's other launches. */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "node/host_claim.h"
#include "supervisor/main.h"

struct allotments {
    uint32_t host_slots, granted_slots; /* as in Welcome */
    struct host_claim *claim;           /* NULL outside an allocation */
    struct idset taken_slots;
    struct map ranks; /* by world and rank */
};

void allotments_init(struct allotments *allotments, struct event_base *loop, const struct host_facts *facts);
/* The caller frees the result with wire_free(). */
Allotment *allotments_give(struct allotments *allotments, const struct host_facts *facts, const Start *start);
void allotments_rank_ended(struct allotments *allotments, uint32_t world, uint32_t rank);
void allotments_job_ended(struct allotments *allotments, uint32_t job);
void allotments_clear(struct allotments *allotments);
