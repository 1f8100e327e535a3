/* The head's side of what ranks ask of one another: collectives, values on demand, names, groups, events
 * and queries. No I/O and no clock. */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/msec.h"
#include "lib/wire/msg.h"

struct exchange;

/* None may call back into the exchange. */
struct exchange_ops {
    void (*send)(void *ctx, const struct idset *nodes, const ProtobufCMessage *body);
    /* Others have entered a collective that needs this rank, and it has ended. The round fails, or in a
     * recoverable job goes on without it; the head decides what becomes of the job. */
    void (*missed)(void *ctx, uint32_t world, uint32_t rank);
    /* Tells the job's user something, such as why a collective has failed. May be NULL. */
    void (*explain)(void *ctx, uint32_t job, const char *text);

    /* The rest serve --connect-to, and may be NULL where that is not used. */
    void (*to_peer)(void *ctx, uint64_t client, const ConnectMsg *peer);
    /* The job's id, as users see it. */
    const char *(*job_label)(void *ctx, uint32_t job);
    /* Whether a rank has initialized and not finalized. */
    bool (*is_active)(void *ctx, uint32_t world, uint32_t rank);
    /* A job of another launch has failed while this one, which is not recoverable, was connected to it. */
    void (*peer_failed)(void *ctx, uint32_t job, const char *text);
};

struct exchange *exchange_new(const struct exchange_ops *ops, void *ctx);
void exchange_free(struct exchange *exchange);

/* `name` is the one that World.hosts uses; `aliases` are the host's other names. */
void exchange_add_node(struct exchange *exchange, uint32_t node, const char *name, char *const *aliases,
                       size_t alias_count);
/* Comes after exchange_ranks_ended() for its ranks. Nothing more is sent to the node. */
void exchange_node_lost(struct exchange *exchange, uint32_t node, msec_t now);
/* The job's supervisor on `node` has died, and will answer no Fetch that it had. */
void exchange_server_lost(struct exchange *exchange, uint32_t node, uint32_t job);

/* The text for World.aliases. The caller frees it. */
char *exchange_aliases(const struct exchange *exchange, const World *world);
/* Comes before the world's Start is sent. Describes a spawned world and its parent to each other's nodes. */
void exchange_add_world(struct exchange *exchange, const World *spec);
/* In a recoverable world this tells the survivors of a loss, with Gone. */
void exchange_ranks_ended(struct exchange *exchange, uint32_t id, const struct idset *ranks, bool lost,
                          msec_t now);
/* Every rank has ended and is drained. Sends Forget once no world that is connected to it needs it. */
void exchange_world_ended(struct exchange *exchange, uint32_t id, msec_t now);
/* Comes after every world of the job has ended; a restart may add worlds to the same job afterwards. */
void exchange_job_ended(struct exchange *exchange, uint32_t job, msec_t now);

/* Takes Arrive, Fetched, Event, and any Request but a spawn. */
void exchange_receive(struct exchange *exchange, uint32_t node, const Msg *msg, msec_t now);

/* Another launch connects to `job`, or with 0 to the pool, through this client. `launch` is the id of our
 * own. See peers.h. */
void exchange_peer_joins(struct exchange *exchange, uint64_t client, uint32_t job, const char *launch);
/* Takes any ConnectMsg but a JOIN. After a WELCOME, the client's next job is connected to the launch that
 * sent it. */
void exchange_peer_message(struct exchange *exchange, uint64_t client, const ConnectMsg *peer, msec_t now);
void exchange_job_submitted(struct exchange *exchange, uint64_t client, uint32_t job);
void exchange_client_gone(struct exchange *exchange, uint64_t client, msec_t now);

void exchange_tick(struct exchange *exchange, msec_t now);
msec_t exchange_deadline(const struct exchange *exchange);

/* What a job's ranks wait for, such as "fence: 63 of 64 ranks; missing rank 17 on n3", or NULL.
 * `arrived` maps a world to a struct idset of ranks that are known to wait although their node has not
 * reported it yet. The caller frees the result. */
struct map;
char *exchange_describe_wait(const struct exchange *exchange, uint32_t job, const struct map *arrived);
