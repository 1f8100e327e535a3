/* The head owns all job state: hosts, placement, failure policy and exit status. No I/O and no clock. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/idset.h"
#include "lib/base/msec.h"
#include "lib/wire/host_event.h"
#include "lib/wire/msg.h"

struct head;

/* None may call back into the head. */
struct head_ops {
    void (*to_nodes)(void *ctx, const struct idset *nodes, const ProtobufCMessage *body);
    void (*to_client)(void *ctx, uint64_t client, const ProtobufCMessage *body);
    /* Start nodes on these hosts. Nodes are numbered on from 0. */
    void (*add_hosts)(void *ctx, HostSpec *const *hosts, size_t count);
    /* The head has no more use for this node. */
    void (*dismiss)(void *ctx, uint32_t node);
    /* As spawn_translate(), which may read a file. */
    JobSpec *(*translate_spawn)(const JobSpec *parent, uint32_t app, const Spawn *spawn, struct error *err);
    /* What the nodes get as a Record, for the head's own host. */
    void (*record)(void *ctx, const JobStatus *status);
    /* The pool was asked to stop, and its last job has ended. */
    void (*stopped)(void *ctx);
};

/* All of it is borrowed for the head's life. */
struct head_config {
    const PoolSpec *pool;
    const char *id;     /* public */
    const char *secret; /* makes the worlds' names */
    const char *host;
    bool shared;        /* a pool for many jobs, which never share a slot; otherwise it takes one job */
    msec_t wall_offset; /* added to `now`, it gives the time since 1970 */
};

/* Asks for the pool's hosts at once. */
struct head *head_new(const struct head_config *config, const struct head_ops *ops, void *ctx, msec_t now);
void head_free(struct head *head);

void head_node_message(struct head *head, uint32_t node, const Msg *msg, msec_t now);
void head_host_event(struct head *head, uint32_t node, enum host_event host_event, const char *detail,
                     const char *hint, msec_t now);

/* A client is any number but 0. One that is connected to a node gets it from head_client_at(); it is gone
 * once that node is lost, and a drained node stays for it. `node` is ID_NONE for the head's own. */
static inline uint64_t head_client_at(uint32_t node, uint32_t number)
{
    return (uint64_t)(uint32_t)(node + 1) << 32 | number;
}

static inline uint32_t head_node_of_client(uint64_t client)
{
    return (uint32_t)(client >> 32) - 1;
}

/* A client sends Submit, Ask, Stop, Signal, Credit, Input, FilePiece, Flush and Hurry. */
void head_client_message(struct head *head, uint64_t client, const Msg *msg, msec_t now);
void head_client_gone(struct head *head, uint64_t client, msec_t now);

void head_tick(struct head *head, msec_t now);
msec_t head_deadline(const struct head *head);
