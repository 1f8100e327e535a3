/* The hosts and spares of a job that has its pool to itself. A lost host keeps its place until another takes
 * it. A host that is only set aside becomes the last spare, so no failure of a program costs the job a host.
 */
#pragma once

#include "head/core/state.h"
#include "lib/placement/place.h"

struct takeover {
    uint32_t spare, node;
};

/* How a job's hosts have changed. */
struct host_changes {
    VEC(struct takeover) untold; /* of lost hosts; the user hears of them when the spare is about to serve */
    struct idset avoided;        /* in a pool: the host that kept failing, unless the job cannot do without */
    const char *first_master;    /* the host that rank 0 was first meant for */
};

/* Whether the job's hosts are settled, for its start or a restart. If too few have started, it fails. */
bool job_hosts_is_ready(struct job *job);
/* Lets the job use a host that has come up since its start. */
void job_hosts_adopt(struct job *job, uint32_t node);
/* Puts a spare, if there is one, in the place of a lost host. */
void job_hosts_replace(struct job *job, uint32_t node);
/* Before a try is placed: hosts that have failed their health check, or keep failing the job, give their
 * places to spares. In a pool, any other host is as good as a spare. */
void job_hosts_rearrange(struct job *job);
/* Whether the job's ranks must stay off this node. */
bool job_hosts_shuns(const struct job *job, uint32_t node);
/* Lets a job that has no room use the host that it has avoided. False if there is none. */
bool job_hosts_relent(struct job *job);
/* Whether rank 0 of the job's first world, on `node`, has left the host of the first call. */
bool job_hosts_master_moved(struct job *job, uint32_t node);
/* The job keeps the size that it has in this placement, whatever hosts it then loses. */
void job_hosts_keep_size(struct job *job, const struct placed *placed);
/* The most ranks that a host may get in a restart, or 0 for any number. --ppn lets ranks beyond its count go
 * round the hosts again, but fewer hosts must not make that happen. No host gets more than the count, or than
 * the fullest had in the `first` world if that is more. */
uint32_t job_hosts_limit(const struct job *job, const struct world *first);
/* For a restart: starts new nodes where only the daemon has died and no spare has taken over. */
void job_hosts_revive(struct job *job);
void job_hosts_clear(struct job *job);
