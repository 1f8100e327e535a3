/* A node's place in the tree: its way to the head, and the relay for the nodes below it. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/msec.h"
#include "lib/os/reaper.h"
#include "lib/wire/msg.h"

/* What a node is told when it starts. */
struct boot {
    char *id; /* of the launch: letters, digits and '-' */
    uint32_t node;
    char *host; /* as the user named it */
    char *head_host;
    PoolSpec *pool;  /* without its hosts */
    bool forked;     /* from the launcher, whose environment and standard input it has */
    const char *way; /* to its parent, as far as is known yet: "local", "ssh only" or "TCP" */
    struct boot_link *link;
};

/* For `tutti daemon`: reads what the parent sends on standard input. NULL on failure. */
struct boot *boot_receive(struct error *err);
void boot_free(struct boot *boot);
/* In a node that cannot go on: tells the parent why, if it can. */
void boot_report_death(struct boot *boot, const char *how);
/* The same in a supervisor whose node has died, and which has none of its descriptors. */
void boot_call_ancestor(const struct boot *boot, const char *how);

struct node_tree_io;

/* Called from the event loop, never from within an uplink_*() call. */
struct node_tree_io_ops {
    void (*message)(void *ctx, const uint8_t *data, size_t size);
    /* The node must kill its ranks, clean up, and call node_tree_io_close(). `why` is NULL when the head
     * closed the launch; otherwise it tells how the head was lost, and names the head's host. */
    void (*ended)(void *ctx, const char *why);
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
