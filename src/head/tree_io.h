/* The head's end of the tree: starts a node on each host and exchanges messages with it.
 * Messages arrive exactly once, and each node gets its own in the order of sending, however addressed. */
#pragma once

#include "lib/base/idset.h"
#include "lib/os/reaper.h"
#include "lib/wire/host_event.h"
#include "node/tree_io.h"

struct head_tree_io;

/* Called from the event loop, never from within a fabric_*() call. They may call any but head_tree_io_free().
 */
struct head_tree_io_ops {
    /* `owner` is for blob_part(). */
    void (*message)(void *ctx, uint32_t node, const uint8_t *data, size_t size, struct blob *owner);
    /* `detail` does not name the host, so that equal ones can be grouped. `hint` may be empty. */
    void (*host_event)(void *ctx, uint32_t node, enum host_event host_event, const char *detail,
                       const char *hint);
    /* A line for -v. */
    void (*debug_log)(void *ctx, const char *line);
    /* A line that is always shown. */
    void (*warning)(void *ctx, const char *line);
    void (*closed)(void *ctx);
};

/* `id` names this launch on every host. `node_main` is what this host's own node runs after a fork. */
struct head_tree_io *head_tree_io_new(struct event_base *loop, struct reaper *reaper, const PoolSpec *pool,
                                      const char *id, int (*node_main)(struct boot *boot),
                                      const struct head_tree_io_ops *ops, void *ctx);
void head_tree_io_free(struct head_tree_io *tree_io);

/* Starts nodes on more hosts; they are numbered on from 0. The first call comes before the process has
 * threads. Each node either sends a message or gets HOST_FAILED within the start time-out. */
void head_tree_io_add(struct head_tree_io *tree_io, HostSpec *const *hosts, size_t count);
/* Takes a reference. Only to nodes that have sent a message; those that are lost are passed over. */
void head_tree_io_send(struct head_tree_io *tree_io, const struct idset *nodes, struct blob *message);
/* The host leaves the pool: its node ends once it has had its messages and no other hangs below it. */
void head_tree_io_dismiss(struct head_tree_io *tree_io, uint32_t node);
/* Every node gets what was sent to it, then ends; starts in progress are given up. `closed` follows when
 * those that can be reached have cleaned up, and no agent is left. A silent host delays it 2 s at most. */
void head_tree_io_close(struct head_tree_io *tree_io);
