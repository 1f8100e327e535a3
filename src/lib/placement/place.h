/* Maps a world's ranks to hosts. No I/O. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/idset.h"
#include "lib/wire/msg.h"

/* What the allocation's other launches have on a host. */
struct place_others {
    bool present; /* one has ranks there, or is starting and may get some */
    uint32_t slots, gpus;
};

/* A host that is up, or for `tutti map` one that would be. */
struct place_host {
    const HostSpec *spec;
    const HostShape *shape; /* NULL where place_needs_shape() allows it */
    char *const *names;     /* what the host calls itself */
    size_t name_count;
    uint32_t busy;            /* slots that are taken now */
    uint32_t max_ranks;       /* that this world may have there; 0: no such limit */
    uint32_t gpus, busy_gpus; /* those that the job sees, 0 if not counted, and those that ranks have now */
    struct place_others others;
};

enum place_mode {
    PLACE_ALONE,  /* a launch's first world */
    PLACE_SPAWN,  /* free slots first, then more ranks than slots, up to max_slots */
    PLACE_SHARED, /* in a pool: free slots and GPUs only */
};

enum place_result {
    PLACE_DONE,
    PLACE_LATER, /* PLACE_SHARED only: it fits once other ranks have ended */
    PLACE_NEVER,
};

struct placed {
    uint32_t size;
    uint32_t *host_of;     /* for each rank, an index into the hosts given */
    uint32_t *app_sizes;   /* for each of the spec's apps */
    struct idset overlaps; /* the hosts where it needs slots or GPUs that other launches have */
};

/* A host's slots: as counted, or else its cores. */
uint32_t place_slots(const struct place_host *host);
/* In a pool, the slots that each rank of a program takes there: enough to cover the processors it asks for.
 */
uint32_t place_rank_slots(const Placement *placement, const struct place_host *host);
/* The same for the job's widest ranks, of all the slots that the allocation has there. */
uint32_t place_granted_rank_slots(const JobSpec *spec, const struct place_host *host);
/* Whether the host's processors decide how many ranks it gets in a launch's first world. */
bool place_needs_shape(const JobSpec *spec, const HostSpec *host);
/* Fills `out` for PLACE_DONE and `err` for PLACE_NEVER. Other launches decide neither the result nor the
 * number of ranks, only which hosts these get. */
enum place_result place_world(const JobSpec *spec, const struct place_host *hosts, size_t host_count,
                              enum place_mode mode, struct placed *out, struct error *err);
void placed_clear(struct placed *placed);
