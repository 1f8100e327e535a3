/* The state machine that owns all job state: hosts, placement, failure policy and exit status. It has no I/O
 * and no clock. service.h joins it to the tree. */
#pragma once

#include "head/core/event.h"
#include "head/core/neighbours.h"

struct head;

/* The arguments of spawn_translate(), and the numbers by which its result finds its way back. */
struct spawn_order {
    uint32_t job, id;
    const JobSpec *parent;
    uint32_t app;
    const Spawn *spawn;
};

/* Everything is borrowed, and none may call back into the head. */
struct head_ops {
    void (*to_nodes)(void *ctx, const struct idset *nodes, struct blob *message);
    /* An Output is the very blob that it came in. */
    void (*to_client)(void *ctx, uint64_t client, struct blob *message);
    /* Start nodes on these hosts. Nodes are numbered on from 0. */
    void (*add_hosts)(void *ctx, HostSpec *const *hosts, size_t count);
    /* The head has no more use for this node. */
    void (*dismiss)(void *ctx, uint32_t node);
    /* Answered by HEAD_SPAWN_TRANSLATED. */
    void (*translate_spawn)(void *ctx, const struct spawn_order *order);
    /* Keeps on the head's own host what the nodes get as a Record. Answered by HEAD_RECORDED. */
    void (*record)(void *ctx, uint32_t job, const JobStatus *status);
    /* The pool was asked to stop, and its last job has ended. */
    void (*stopped)(void *ctx);
};

/* All of it is borrowed for the head's life. */
struct head_config {
    const PoolSpec *pool;
    const char *id;     /* public */
    const char *secret; /* makes the worlds' names */
    const char *host;
    msec_t wall_offset;               /* added to `now`, it gives the time since 1970 */
    struct neighbours_ops neighbours; /* zeroed outside an allocation */
};

/* Asks for the pool's hosts at once. */
struct head *head_new(const struct head_config *config, const struct head_ops *ops, void *ctx, msec_t now);
void head_free(struct head *head);

void head_step(struct head *head, const struct head_event *event, msec_t now);
msec_t head_deadline(const struct head *head);
