/* A daemon: a node and its supervisors in one. It joins the real state machines of the tree, the ranks and
 * PMI. */
#pragma once

#include "agent.h"
#include "lib/base/idset.h"
#include "lib/wire/rank_batch.h"
#include "supervisor/core/lease.h"
#include "supervisor/core/wind_down.h"
#include "supervisor/pmi/server.h"
#include "tree/core/tree_node.h"

struct daemon {
    struct station station;
    struct host *host;
    struct agent *agent;
    struct tree_node *tree;
    struct local_job *node;
    struct rank_batcher batcher;
    struct pause pause;
    struct wind_down wind_down;
    msec_t lease; /* the tree's last word on it */
    struct pmi_server *pmi;
    bool serving; /* until it is told to end, or its ranks have had their grace */
    bool tree_closed;
    struct dial *dial; /* in progress */
    msec_t held_since; /* when its call to the head went on hold */
    bool can_dial, has_lost_link, on_hold;
    struct ledger up, bulk;
    VEC(struct rank *) ranks;
    VEC(struct meeting *) meetings; /* PMIx collectives that are not released yet */
    bool lacks_library;             /* its ranks wait for the head to choose a libpmix */
    bool has_values;                /* one has brought some */
    uint32_t leftovers_of;          /* the job whose ranks have left processes running, or 0 */
    bool lingers;                   /* those are about to end */
    uint32_t lost_job;              /* whose supervisor has died here, until it is cleaned up; or 0 */

    struct map requests; /* that await a Reply, by id and protocol */
    uint32_t last_request;
    size_t arrivals;     /* that await a Release */
    struct idset worlds; /* that await a Forget */
};

void daemon_start(struct agent *agent);
/* Its ranks die with it, and its starter is told if `how` is not NULL. */
void daemon_die(struct daemon *daemon, const char *how);
/* Forgets all that a supervisor knew and awaited. */
void daemon_replace_supervisor(struct daemon *daemon);
/* As local_job_ops.send. */
void daemon_send(void *ctx, const ProtobufCMessage *body);
/* Checks that nothing is kept or awaited. Only when the pool has long been idle. */
void daemon_audit(const struct daemon *daemon);

static inline msec_t daemon_now(const struct daemon *daemon)
{
    return daemon->station.actor.agenda->now;
}
