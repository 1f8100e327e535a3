/* Jobs of separate launches that meet through --connect-to.
 *
 * The launch that was given the option is downstream, and the launch of the job that it names is upstream.
 * The upstream exchange takes the downstream worlds in as if they ran in its own pool, and so keeps the one
 * table of names, and runs every collective that spans launches. The downstream exchange serves all else
 * itself. A launch can be both, so launches form a tree.
 *
 * Whatever belongs to another launch is called foreign, and is numbered here from FIRST_FOREIGN on. */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/msec.h"
#include "lib/base/vec.h"
#include "lib/wire/msg.h"

struct asker;
struct downstream;
struct exchange;
struct exchange_world;
struct upstream;

enum {
    FIRST_FOREIGN = 1 << 30
};

static inline bool is_foreign(uint32_t id)
{
    return id >= FIRST_FOREIGN && id != ID_NONE;
}

/* Where messages for a foreign node go. */
struct peer_route {
    struct downstream *downstream;
    uint32_t their_node;
    uint32_t host;             /* its number in what our servers are told: see foreign_world_show() */
    struct upstream *upstream; /* instead: the node stands for that whole launch */
};

/* One of our jobs has connected to a foreign world so many times more than it has disconnected. */
struct foreign_connection {
    uint32_t job, count;
    char *world;
};

/* A world that the servers of `job` have learnt of from a launch that has gone. */
struct stale_world {
    uint32_t job, id;
    struct idset known;
};

struct peers {
    struct map downstreams, upstreams; /* by client */
    struct map routes;                 /* by node */
    struct map foreign_jobs;           /* by job */
    VEC(struct foreign_connection) connections;
    struct idset pmi_jobs;  /* ours that have used PMI's names, and so may be connected to anyone */
    struct idset port_jobs; /* ours that have met at one of Open MPI's ports */
    VEC(struct stale_world) stale;
    uint32_t foreign_ids; /* given out so far */
};

/* peers.c */
uint32_t peers_new_id(struct exchange *exchange);
/* Sends to nodes of which some are foreign. */
void peers_send(struct exchange *exchange, const struct idset *nodes, const ProtobufCMessage *body);
/* Fills in `peer.message`. */
void peers_send_wrapped(struct exchange *exchange, uint64_t client, ConnectMsg peer,
                        const ProtobufCMessage *body);
/* The node's number in what our servers are told. */
uint32_t peers_host_of(const struct exchange *exchange, uint32_t node);
const char *peers_job_label(const struct exchange *exchange, uint32_t job);
/* The job's servers need its stale worlds no more. */
void peers_forget_stale(struct exchange *exchange, uint32_t job);
void peers_clear(struct exchange *exchange);

/* foreign_world.c */
/* A copy of another launch's world that our servers can be told of. A host that we use too gets our number
 * and name for it, so that ranks know who shares their host. If `hosts` is not NULL, it gets that number for
 * each rank, and the caller frees it. */
World *foreign_world_show(struct exchange *exchange, const World *theirs, uint32_t id, uint32_t **hosts);
/* Sets `hosts` and `aliases` from the layout. */
void foreign_world_name_hosts(const struct exchange *exchange, World *world);

/* connections.c: what becomes of a job when a foreign one that it is connected to fails */
void connections_note_request(struct exchange *exchange, uint32_t job, const Request *request);
/* Whether the collective is a disconnect from that world, and so can do without it once it is out of reach.
 */
bool connections_is_parting(const struct exchange *exchange, const Arrive *arrive, const char *world);
/* The Release is on its way to our own servers. */
void connections_count(struct exchange *exchange, const Release *release);
bool connections_exist(const struct exchange *exchange, const char *world);
/* The world, of the job `label`, has ended, or with `broke` failed. `shown` is what our servers know of it.
 */
void connections_end(struct exchange *exchange, const World *shown, const char *label, bool broke);
/* The job `label` of another launch has failed. Tells those of ours whose connections are not known. */
void connections_warn(struct exchange *exchange, const char *label);
void connections_job_ended(struct exchange *exchange, uint32_t job);

/* downstream.c: the launches that have connected to ours */
void downstream_join(struct exchange *exchange, uint64_t client, uint32_t job);
void downstream_receive(struct exchange *exchange, struct downstream *link, const ConnectMsg *peer,
                        msec_t now);
void downstream_send(struct exchange *exchange, struct downstream *link, const struct idset *their_nodes,
                     const ProtobufCMessage *body);
void downstream_explain(struct exchange *exchange, uint32_t job, const char *text);
/* A name of a foreign rank has been used up. */
void downstream_name_taken(struct exchange *exchange, const struct asker *owner, const Proc *publisher,
                           const char *key);
/* Tells every downstream launch. */
void downstream_departed(struct exchange *exchange, const char *world, const char *label, bool broke);
/* For a foreign job, the one of ours that its launch has named; else the job itself. */
uint32_t downstream_target(const struct exchange *exchange, uint32_t job);
const char *downstream_label(const struct exchange *exchange, uint32_t job);
/* Its worlds end, and it is freed. */
void downstream_close(struct exchange *exchange, struct downstream *link, msec_t now);
void downstream_free(void *value);

/* upstream.c: the launches that our jobs have connected to */
void upstream_open(struct exchange *exchange, uint64_t client, const ConnectMsg *welcome);
void upstream_set_job(struct upstream *link, uint32_t job);
/* The link that serves a job, or NULL. */
struct upstream *upstream_of(const struct exchange *exchange, uint32_t job);
/* The ids of the launches above a job; their count is returned. */
size_t upstream_launches(const struct exchange *exchange, uint32_t job, char *const **ids);
void upstream_receive(struct exchange *exchange, struct upstream *link, const ConnectMsg *peer, msec_t now);
/* Takes the Reply to a Get that was made for the upstream launch. */
void upstream_send(struct exchange *exchange, struct upstream *link, const ProtobufCMessage *body);
/* Sends it up, if the job has a link. */
void upstream_tell(struct exchange *exchange, uint32_t job, const ConnectMsg *peer);
void upstream_announce(struct exchange *exchange, const struct exchange_world *world);
/* Each passes a server's message up if it concerns another launch, and returns whether it did. */
bool upstream_takes_request(struct exchange *exchange, const struct asker *asker, const Request *request);
bool upstream_takes_arrive(struct exchange *exchange, uint32_t node, const Arrive *arrive);
/* Passes it up too, if the job has a link. */
void upstream_share_event(struct exchange *exchange, uint32_t node, const Event *event);
/* Fills in `world` and `label` for a world from up there. */
void upstream_name_world(const struct exchange *exchange, uint32_t id, ConnectMsg *peer);
/* What a job waits for up there, or NULL. The caller frees it. */
char *upstream_describe(const struct exchange *exchange, uint32_t job);
/* What it has left unanswered is served here, and it is freed. */
void upstream_close(struct exchange *exchange, struct upstream *link, msec_t now);
void upstream_free(void *value);
