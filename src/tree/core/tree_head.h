/* The head's end of the tree, as a state machine: who starts whom, a stream to and from each node, and
 * the only judge of which hosts are lost. fabric.h tells what its calls promise. */
#pragma once

#include "lib/base/msec.h"
#include "lib/wire/host_event.h"
#include "tree/core/ops.h"

struct root;

struct root_ops {
    struct tree_ops tree;
    void (*news)(void *ctx, uint32_t node, enum host_news news, const char *detail, const char *hint);
    void (*story)(void *ctx, const char *line);
};

enum root_starts {
    ROOT_STARTS_TREE,   /* each relay starts its children */
    ROOT_STARTS_WINDOW, /* the head starts every node, some at a time; they move to their parents later */
    ROOT_STARTS_ALL,    /* the same, all at once */
};

struct root_config {
    enum root_starts starts;
    uint32_t fanout; /* 0: no relays */
    msec_t start_timeout, host_timeout;
};

struct root *root_new(const struct root_config *config, const struct root_ops *ops, void *ctx, msec_t now);
void root_free(struct root *root);

/* `here` marks the hosts whose nodes are the head's own children, on socket pairs; it may be NULL. */
void root_add(struct root *root, HostSpec *const *hosts, const bool *here, size_t count, msec_t now);
/* Takes a reference. */
void root_send(struct root *root, const struct idset *nodes, struct blob *message);
void root_dismiss(struct root *root, uint32_t node, msec_t now);
void root_close(struct root *root, msec_t now);
/* No host is given up for its silence during the next `time`, which may be MSEC_NEVER. */
void root_excuse(struct root *root, msec_t time, msec_t now);

/* A NULL frame means that part of one came. */
void root_receive(struct root *root, void *link, const struct frame *frame, msec_t now);
void root_link_ended(struct root *root, void *link, const char *why, msec_t now);
void root_agent_ended(struct root *root, const struct agent_end *end, msec_t now);

msec_t root_deadline(const struct root *root);
void root_tick(struct root *root, msec_t now);
/* The bytes that are kept for replay to a node. */
size_t root_backlog(const struct root *root, uint32_t node);
