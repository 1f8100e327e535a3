/* The head's end of the tree: starts a node on each host and exchanges messages with it.
 * Messages arrive exactly once, and each node gets its own in the order of sending, however addressed. */
#pragma once

#include "lib/base/idset.h"
#include "lib/os/reaper.h"
#include "lib/wire/host_event.h"
#include "node/tree_io.h"

struct fabric;

/* Called from the event loop, never from within a fabric_*() call. They may call any but fabric_free(). */
struct fabric_ops {
    /* `owner` is for blob_part(). */
    void (*message)(void *ctx, uint32_t node, const uint8_t *data, size_t size, struct blob *owner);
    /* `detail` does not name the host, so that equal ones can be grouped. `hint` may be empty. */
    void (*news)(void *ctx, uint32_t node, enum host_news news, const char *detail, const char *hint);
    /* A line for -v. */
    void (*story)(void *ctx, const char *line);
    /* A line that is always shown. */
    void (*warning)(void *ctx, const char *line);
    void (*closed)(void *ctx);
};

/* `id` names this launch on every host. `node_main` is what this host's own node runs after a fork. */
struct fabric *fabric_new(struct event_base *loop, struct reaper *reaper, const PoolSpec *pool,
                          const char *id, int (*node_main)(struct boot *boot), const struct fabric_ops *ops,
                          void *ctx);
void fabric_free(struct fabric *fabric);

/* Starts nodes on more hosts; they are numbered on from 0. The first call comes before the process has
 * threads. Each node either sends a message or gets HOST_FAILED within the start time-out. */
void fabric_add(struct fabric *fabric, HostSpec *const *hosts, size_t count);
/* Takes a reference. Only to nodes that have sent a message; those that are lost are passed over. */
void fabric_send(struct fabric *fabric, const struct idset *nodes, struct blob *message);
/* The host leaves the pool: its node ends once it has had its messages and no other hangs below it. */
void fabric_dismiss(struct fabric *fabric, uint32_t node);
/* Every node gets what was sent to it, then ends; starts in progress are given up. `closed` follows when
 * those that can be reached have cleaned up, and no agent is left. A silent host delays it 2 s at most. */
void fabric_close(struct fabric *fabric);
