/* Divides a host's slots, processors and GPUs among the ranks of all its jobs. */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "supervisor/main.h"

/* A zeroed one has given nothing out. */
struct allotments {
    uint32_t host_slots;
    struct idset taken_slots;
    struct map ranks; /* by world and rank */
};

/* The caller frees the result with wire_free(). */
Allotment *allotments_give(struct allotments *allotments, const struct host_facts *facts, const Start *start);
void allotments_rank_ended(struct allotments *allotments, uint32_t world, uint32_t rank);
void allotments_job_ended(struct allotments *allotments, uint32_t job);
void allotments_clear(struct allotments *allotments);
