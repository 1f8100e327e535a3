/* Lists of processes, in the one form that makes equal lists look equal on every node. */
#pragma once

#include "lib/base/idset.h"
#include "lib/wire/msg.h"

/* Proc.rank for all of a world. */
#define RANK_ALL UINT32_MAX

/* The most that one collective may gather. */
enum {
    COLLECTIVE_MAX_DATA = MSG_MAX_SIZE / 2
};

/* Sorted by world and rank, with consecutive ranks in one Proc. A zeroed list is empty. */
struct procs {
    Proc **items;
    size_t count;
};

/* The caller frees it with wire_free(). */
Proc *proc_new(const char *world, uint32_t rank);
/* Adds those of its ranks that a world of `size` has. False if it names any other. */
bool proc_ranks(const Proc *proc, uint32_t size, struct idset *ranks);

/* Adds those of a world's ranks that are in the process set. */
void pset_ranks(const World *world, const char *name, struct idset *ranks);

/* Worlds must come in ascending order, and each one's ranks too, but RANK_ALL first. */
void procs_add(struct procs *list, const char *world, uint32_t rank);
void procs_clear(struct procs *list);

/* What tells one collective from another. The caller frees it. */
char *collective_key(Arrive__Kind kind, const char *group, Proc *const *members, size_t count);

/* Servers can read each other's data if their libpmix is of one release series, such as 5.0.x. */
static inline uint32_t libpmix_series(uint32_t version)
{
    return version >> 8;
}

/* A Request.id that no other job's server on the node uses, and that leads the Reply back. */
static inline uint64_t request_id_new(uint32_t job, uint32_t *counter)
{
    return (uint64_t)job << 32 | ++*counter;
}

static inline uint32_t request_id_job(uint64_t id)
{
    return id >> 32;
}
