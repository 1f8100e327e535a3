/* A node's end of the tree, as a state machine: its stream to and from the head, its way back to an
 * ancestor when a link fails, and the relay for the nodes below it. */
#pragma once

#include "lib/base/msec.h"
#include "tree/core/ops.h"

struct branch;

struct branch_ops {
    struct tree_ops tree;
    /* Connects to one of the doors, the earlier the better, in place of any dial in progress. Unless it is
     * `urgent`, each is given its time before the next is tried. Answered by branch_dialed() or
     * branch_dial_failed(). With no doors it only stops, and is not answered. */
    void (*dial)(void *ctx, Door *const *doors, size_t count, bool urgent);
    /* Tries, as cheaply as can be, whether a dial would get through. Only branch_knock_heard() may answer. */
    void (*knock)(void *ctx, Door *door);
    /* Whether the head's host has taken a call that the head has yet to answer. Such a call outlasts a failed
     * dial, and branch_dialed() may come of it until `dial` is told to stop. */
    bool (*on_hold)(void *ctx);
    /* Once: the node must clean up and call branch_close(). `why` is NULL if the head asked for it. */
    void (*ended)(void *ctx, const char *why);
    /* How long ago the head's host last confirmed a call that had by then been on hold for more than `least`.
     * MSEC_NEVER if there is no such call. */
    msec_t (*hold_confirmed)(void *ctx, msec_t least);
    /* The node's lease now lasts `until` then. The times given to a branch must go on while it is frozen. */
    void (*lease)(void *ctx, msec_t until);
};

/* Needs what `start` was given, with head_host and pool added. `link` is the agent's; NULL to dial. */
struct branch *branch_new(const Boot *boot, void *link, const struct branch_ops *ops, void *ctx, msec_t now);
void branch_free(struct branch *branch);

/* Takes a reference. `bulk` messages keep their order, but later ones of the other kind may overtake them. */
void branch_send(struct branch *branch, struct blob *message, bool bulk);
/* From now on the node asks the head for a lease, and keeps renewing it. */
void branch_want_lease(struct branch *branch);
/* `closed` follows. If the node has not been told to end, those below are left to find another parent. */
void branch_close(struct branch *branch, msec_t now);

/* These three are for every link, from above or from below. A NULL frame means that part of one came. */
void branch_receive(struct branch *branch, void *link, const struct frame *frame, msec_t now);
void branch_link_ended(struct branch *branch, void *link, const char *why, msec_t now);
void branch_agent_ended(struct branch *branch, const struct agent_end *end, msec_t now);

void branch_knock_heard(struct branch *branch, msec_t now);
void branch_dialed(struct branch *branch, void *link, msec_t now);
/* `head_refused`: the head's host answered that nothing listens at the head's door. */
void branch_dial_failed(struct branch *branch, bool head_refused, const char *why, msec_t now);
/* The dialled link to the parent while that is silent, else NULL. If the network shows that the other
 * host is out of reach, rather than its process stopped, the caller should end it. */
void *branch_doubted_link(const struct branch *branch);

msec_t branch_deadline(const struct branch *branch);
void branch_tick(struct branch *branch, msec_t now);
/* The bytes that are kept for replay. */
size_t branch_backlog(const struct branch *branch);
