/* Runs a head in this process: joins it to the tree, the control socket, the records and its owner, which is
 * the command that started it. */
#pragma once

#include <event2/event.h>

#include "base/error.h"
#include "wire/msg.h"

struct pool;

/* Called from the event loop. They may call pool_send() and pool_close(). */
struct pool_ops {
    /* What the head says to the owner. Lines about the pool itself come as a Notice for job 0. */
    void (*message)(void *ctx, const Msg *msg);
    /* Every node has ended: after pool_close(), or because the pool was asked to stop. */
    void (*closed)(void *ctx);
};

struct pool_config {
    const PoolSpec *spec; /* borrowed for the pool's life */
    bool verbose;
};

/* Starts the nodes, so call it before the process has threads. NULL if a named pool cannot have its name. */
struct pool *pool_new(struct event_base *loop, const struct pool_config *config, const struct pool_ops *ops,
                      void *ctx, struct error *err);
void pool_free(struct pool *pool);
/* From the owner to the head, on the loop's next turn. */
void pool_send(struct pool *pool, const ProtobufCMessage *body);
void pool_close(struct pool *pool);
/* While an Output is being delivered: the owner for blob_part(). */
struct blob *pool_arriving(const struct pool *pool);
