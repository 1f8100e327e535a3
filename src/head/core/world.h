/* A world's life, from its placement to the end of its ranks' output. */
#pragma once

#include "head/core/blame.h"
#include "head/core/state.h"
#include "lib/placement/place.h"

/* What few ranks have. It is kept apart, since the head may hold millions of them. */
struct rank_details {
    struct rank_errors errors;
    Profile *profile; /* with --summary, once it has ended */
    ProtobufCBinaryData last_errors;
};

struct rank {
    uint32_t node, slots, gpus, pid;
    RankStatus__State state;
    uint32_t code, signal;
    uint32_t inits;         /* how often it has initialized */
    uint8_t active;         /* a bit for each protocol that is initialized and not finalized */
    bool finalizes_at_exit; /* MPICH 5 */
    bool left_pmi;          /* with a finalize that may have shut its socket down for good */
    bool aborted, lost, paused, waiting;
    uint32_t owed[2]; /* bytes of each stream that the client has not given Credit for */
    uint64_t rss_kb, max_rss_kb, cpu_ms;
    struct rank_details *details; /* or NULL: see rank_details() */
    const char *stack;            /* one of the world's `stacks`, or NULL */
};

struct world {
    struct job *job;
    World *wire;
    uint32_t ordinal;
    JobSpec *spec; /* NULL once it has ended */
    char *program; /* of its first app */
    struct rank *ranks;
    struct map stacks; /* a text -> its copy, which the ranks that have that stack share */
    uint32_t running;
    struct idset nodes, unstarted, undrained;
    bool launched;
    bool has_neighbours; /* as in Start */
    msec_t last_exit;    /* of its ranks so far */
    msec_t start_deadline;
    bool seemed_slow;

    struct spawn *spawn; /* until it is answered */
    bool doomed;         /* a spawn that failed: its ranks' ends mean nothing to the job */
    bool parent_waits;   /* until every rank has initialized, unseen by the head */

    bool told_alone;       /* that a wrapper keeps a rank's program from joining */
    uint8_t protocols;     /* the bits that any rank's `active` has had */
    msec_t mixed_deadline; /* or 0 */
    struct {
        struct map granted; /* by node that takes standard input: its credit in all, a uint64_t */
        uint64_t passed_on; /* the credit that the client has had in all */
        uint64_t read;      /* by the rank that is furthest */
        bool finished;
    } input; /* with JobSpec.stdin_ranks */
    uint32_t most_inits;
    uint32_t
        uninitialized_rank; /* of the ranks that have ended, the first with the fewest inits; or ID_NONE */
    msec_t uninitialized_rank_deadline;
    struct idset doubtful; /* ranks that ended unfinalized, but may have done no wrong */
    msec_t doubt_deadline;
    struct map untold_losses; /* what happened -> to which ranks */
};

static inline bool rank_is_live(const struct rank *rank)
{
    return rank->state == RANK_STATUS__STATE__STARTING || rank->state == RANK_STATUS__STATE__RUNNING;
}

/* Takes the slots, and adds the world to the job's live ones. Takes `spawn`, which may be NULL. */
struct world *world_new(struct job *job, const struct placed *placed, struct spawn *spawn);
void world_free(struct world *world);
void world_start(struct world *world);
/* Zeroed ones if it has none. */
const struct rank_details *rank_details(const struct rank *rank);
/* To change them. */
struct rank_details *rank_make_details(struct rank *rank);
/* Gives back the slots of a world that will not be started. */
void world_abandon(struct world *world);
/* Takes Started, Phase, Abort, Exit, RankBatch and Drained. */
void world_receive(struct head *head, uint32_t node, const Msg *msg);
void world_tell_exchange(struct world *world, uint32_t rank, bool lost);
/* Gives the ranks that were still running there. */
void world_host_lost(struct world *world, uint32_t node, struct idset *ranks);
/* Returns false once the world has ended; it is then none of the head's `worlds` any more. */
bool world_advance(struct world *world);

/* Whether the job's failure is blamed on this rank. */
bool world_is_cause(const struct world *world, uint32_t rank);
/* The job's first world, running or not, or NULL. */
struct world *world_first(const struct job *job);
/* Such as "ranks 0-3 of spawned world 2 (child)". The caller frees it. */
char *world_name_ranks(const struct world *world, const struct idset *ranks);
/* The same with their hosts: "ranks 0-3 on n[1-2]". */
char *world_locate_ranks(const struct world *world, const struct idset *ranks);
/* Such as "rank 5 on n2 (pid 4711)". The caller frees it. */
char *world_name_rank(const struct world *world, uint32_t rank);
