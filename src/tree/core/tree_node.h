/* A node's end of the tree, as a state machine: its stream to and from the head, its way back to an
 * ancestor when a link fails, and the relay for the nodes below it. */
#pragma once

#include "lib/base/msec.h"
#include "tree/core/ops.h"

struct tree_node;

struct tree_node_ops {
    struct tree_ops tree;
    /* Connects to one of the listeners, preferring earlier ones, in place of any dial in progress. Unless it
     * is `urgent`, each is given its time before the next is tried. Answered by tree_node_dialed() or
     * tree_node_dial_failed(). With no listeners it only stops, and is not answered. */
    void (*dial)(void *ctx, Listener *const *listeners, size_t count, bool urgent);
    /* Tests without TLS whether a dial would get through. Success calls tree_node_probe_heard(). */
    void (*probe)(void *ctx, Listener *listener);
    /* Whether a connection is "on hold": the head's kernel has accepted it, but the head has not answered, as
     * when it is stopped. It stays open after its dial has failed, and may lead to tree_node_dialed() until
     * `dial` is told to stop. */
    bool (*on_hold)(void *ctx);
    /* Once: the node must clean up and call tree_node_close(). `why` is NULL if the head asked for it. */
    void (*ended)(void *ctx, const char *why);
    /* How long ago the head's kernel last answered a keepalive probe on a connection that had by then been on
     * hold for more than `least`. MSEC_NEVER if there is no such connection. */
    msec_t (*hold_confirmed)(void *ctx, msec_t least);
    /* The node's lease now lasts `until` then. The caller's clock must go on while the host is frozen. */
    void (*lease)(void *ctx, msec_t until);
};

/* Needs what `start` was given, with head_host and pool added. `link` is the agent's; NULL to dial. */
struct tree_node *tree_node_new(const Boot *boot, void *link, const struct tree_node_ops *ops, void *ctx,
                                msec_t now);
void tree_node_free(struct tree_node *tree);

/* Takes a reference. `bulk` messages keep their order, but later ones of the other kind may overtake them. */
void tree_node_send(struct tree_node *tree, struct blob *message, bool bulk);
/* From now on the node asks the head for a lease, and keeps renewing it. */
void tree_node_want_lease(struct tree_node *tree);
/* After `ended`: whether the head had fallen silent first, as when its host crashes or either is cut off. A
 * head that is killed shows at once. */
bool tree_node_head_vanished(const struct tree_node *tree);
/* `closed` follows. If the node has not been told to end, those below are left to find another parent. */
void tree_node_close(struct tree_node *tree, msec_t now);

/* These three are for every link, from above or from below. A NULL frame means that part of one came. */
void tree_node_receive(struct tree_node *tree, void *link, const struct frame *frame, msec_t now);
void tree_node_link_ended(struct tree_node *tree, void *link, const char *why, msec_t now);
void tree_node_agent_ended(struct tree_node *tree, const struct agent_end *end, msec_t now);

void tree_node_probe_heard(struct tree_node *tree, msec_t now);
void tree_node_dialed(struct tree_node *tree, void *link, msec_t now);
/* `head_refused`: the head's host answered that nothing listens on the head's port. */
void tree_node_dial_failed(struct tree_node *tree, bool head_refused, const char *why, msec_t now);
/* The dialled link to the parent while that is silent, else NULL. If the network shows that the other
 * host is out of reach, rather than its process stopped, the caller should end it. */
void *tree_node_doubted_link(const struct tree_node *tree);

msec_t tree_node_deadline(const struct tree_node *tree);
void tree_node_tick(struct tree_node *tree, msec_t now);
/* The bytes that are kept for replay. */
size_t tree_node_backlog(const struct tree_node *tree);
