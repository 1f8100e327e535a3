/* The side of the head or of a relay that faces the nodes below: their links, the routes to them,
 * heartbeats, and the agents that started them. Its state grows with the subtree alone. */
#pragma once

#include "tree/core/ops.h"
#include "tree/core/timeouts.h"

struct children;

struct children_config {
    uint32_t node; /* or NODE_HEAD */
    const struct tree_timeouts *timeouts;
    const struct tree_ops *ops;
    void *ctx;
    /* Reports that a child is silent, heard again, unlinked or dead. It may call back in: it comes last in a
     * call, or between two children in children_tick(). */
    void (*report)(void *owner, const LinkReport *link_report);
    void *owner;
};

struct children *children_new(const struct children_config *config);
void children_free(struct children *children);

/* Takes a frame from below. True if the caller should pass it on toward the head; it may have been
 * changed. */
bool children_receive(struct children *children, void *link, struct frame *frame);
/* Part of a frame has come, which shows that the child is alive. */
void children_heard(struct children *children, void *link);
void children_link_ended(struct children *children, void *link, const char *why);

/* Sends FRAME_DOWN once on each link that leads to any of `nodes`. */
void children_multicast(struct children *children, const struct idset *nodes, const struct frame *frame);
/* Sends a frame toward its node. FRAME_EXPEL also removes the route. */
void children_unicast(struct children *children, const struct frame *frame);
/* Sends a frame to each child. */
void children_broadcast(struct children *children, const struct frame *frame);

/* Adds this end's listener to `boot`, ahead of those of its `ancestors`, and starts an agent. */
void children_start(struct children *children, const Boot *boot, Listener *const *ancestors, size_t count);
void children_agent_ended(struct children *children, const struct agent_end *end);
/* Fails a start whose node has not been given its Boot yet. */
void children_withdraw(struct children *children, uint32_t node);
void children_cancel(struct children *children, uint32_t node);

/* A later tick calls ops->closed, once the children have ended or have been silent for `timeout`. */
void children_close(struct children *children, msec_t timeout);
msec_t children_deadline(const struct children *children);
void children_tick(struct children *children);

enum {
    CHILDREN_CLOSING_TIMEOUT_MS = 2000
};
