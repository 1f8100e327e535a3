/* The I/O of the head's end of the tree: its links, its listener, and the agents that start nodes. */
#pragma once

#include "head/core/service.h"
#include "lib/os/reaper.h"
#include "tree/boot.h"

struct head_tree_io;

struct head_tree_io_ops {
    /* Called from the event loop, never from within a function of this file. */
    void (*step)(void *ctx, const struct head_event *event);
    /* A line for -v. */
    void (*debug_log)(void *ctx, const char *line);
    /* A line that is always shown. */
    void (*warning)(void *ctx, const char *line);
    /* As in struct service_ops. */
    void (*to_client)(void *ctx, uint32_t client, struct blob *message);
};

/* `id` names this launch on every host. `node_main` is what this host's own node runs after a fork. */
struct head_tree_io *head_tree_io_new(struct event_base *loop, struct reaper *reaper, const PoolSpec *pool,
                                      const char *id, int (*node_main)(struct boot *boot),
                                      const struct head_tree_io_ops *ops, void *ctx);
void head_tree_io_free(struct head_tree_io *tree_io);

/* Makes the service on these links: `config` lacks only what concerns them. This may fork the local node, so
 * call it before the process has threads. A node that is started on this host later runs the program anew. */
struct service *head_tree_io_start(struct head_tree_io *tree_io, struct service_config config);
/* These two are as in struct service_ops. */
void head_tree_io_locate_hosts(struct head_tree_io *tree_io, HostSpec *const *hosts, size_t count,
                               bool *here);
char *head_tree_io_host_event(struct head_tree_io *tree_io, uint32_t node, enum host_event host_event);
