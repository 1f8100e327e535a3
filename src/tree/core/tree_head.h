/* The head's end of the tree, as a state machine: who starts whom, a stream to and from each node, and
 * the decision which hosts are lost. */
#pragma once

#include "lib/base/msec.h"
#include "lib/wire/host_event.h"
#include "tree/core/ops.h"

struct tree_head;

struct tree_head_ops {
    struct tree_ops tree;
    void (*host_event)(void *ctx, uint32_t node, enum host_event host_event, const char *detail,
                       const char *hint);
    void (*debug_log)(void *ctx, const char *line);
};

enum tree_head_starts {
    TREE_HEAD_STARTS_TREE,   /* each relay starts its children */
    TREE_HEAD_STARTS_WINDOW, /* the head starts every node, some at a time; they move to their parents later
                              */
    TREE_HEAD_STARTS_ALL,    /* the same, all at once */
};

struct tree_head_config {
    enum tree_head_starts starts;
    uint32_t fanout; /* 0: no relays */
    msec_t start_timeout, host_timeout;
};

struct tree_head *tree_head_new(const struct tree_head_config *config, const struct tree_head_ops *ops,
                                void *ctx, msec_t now);
void tree_head_free(struct tree_head *tree);

/* Starts nodes on more hosts; they are numbered on from 0. Each either sends a message or gets HOST_FAILED
 * within the start time-out. `here` marks the hosts whose nodes are the head's own children, on socket pairs;
 * it may be NULL. */
void tree_head_add(struct tree_head *tree, HostSpec *const *hosts, const bool *here, size_t count,
                   msec_t now);
/* Takes a reference. Only to nodes that have sent a message; those that are lost are passed over. Messages
 * arrive exactly once, and each node gets its own in the order of sending, however they were addressed. */
void tree_head_send(struct tree_head *tree, const struct idset *nodes, struct blob *message);
/* The host leaves the pool: its node ends once it has had its messages and no other hangs below it. */
void tree_head_dismiss(struct tree_head *tree, uint32_t node, msec_t now);
/* Every node gets what was sent to it, then ends; starts in progress are given up. `closed` follows when
 * those that can be reached have cleaned up, and no agent is left. A silent host delays it 2 s at most. */
void tree_head_close(struct tree_head *tree, msec_t now);
/* No host is given up for its silence during the next `time`, which may be MSEC_NEVER. */
void tree_head_suspend_timeouts(struct tree_head *tree, msec_t time, msec_t now);

/* A NULL frame means that part of one came. */
void tree_head_receive(struct tree_head *tree, void *link, const struct frame *frame, msec_t now);
void tree_head_link_ended(struct tree_head *tree, void *link, const char *why, msec_t now);
void tree_head_agent_ended(struct tree_head *tree, const struct agent_end *end, msec_t now);

msec_t tree_head_deadline(const struct tree_head *tree);
void tree_head_tick(struct tree_head *tree, msec_t now);
/* The bytes that are kept for replay to a node. */
size_t tree_head_backlog(const struct tree_head *tree, uint32_t node);
