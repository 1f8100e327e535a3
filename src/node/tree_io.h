/* Joins a node's tree state machine (tree/core/tree_node.h) to real links, timers and agents. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/msec.h"
#include "lib/os/reaper.h"
#include "lib/wire/msg.h"
#include "tree/boot.h"

struct node_tree_io;

/* Called from the event loop, never from within a node_tree_io_*() call. */
struct node_tree_io_ops {
    void (*message)(void *ctx, const uint8_t *data, size_t size);
    /* The node must end its ranks, clean up, and call node_tree_io_close(). `why` is NULL when the head
     * closed the launch; otherwise it tells how the head was lost, and names the head's host.
     * `head_vanished` is as tree_node_head_vanished() gives it. */
    void (*ended)(void *ctx, const char *why, bool head_vanished);
    void (*closed)(void *ctx);
    /* The head starts no new try in place of this host's ranks `until` then, by boot_clock_now(). */
    void (*lease)(void *ctx, msec_t until);
};

struct node_tree_io *node_tree_io_new(struct event_base *loop, struct reaper *reaper, struct boot *boot,
                                      const struct node_tree_io_ops *ops, void *ctx);
void node_tree_io_free(struct node_tree_io *tree_io);
/* Takes a reference. `bulk` is as msg_is_bulk() gives it. */
void node_tree_io_send(struct node_tree_io *tree_io, struct blob *message, bool bulk);
/* From now on `lease` is called, for as long as the head wants this host. */
void node_tree_io_want_lease(struct node_tree_io *tree_io);
/* `closed` follows once the nodes below have ended, or have had their time. */
void node_tree_io_close(struct node_tree_io *tree_io);
