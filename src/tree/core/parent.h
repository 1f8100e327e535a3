/* A node's link to its parent: the agent's standard streams at first, then TCP, and a new link after a fault.
 * A silent link only makes the node look for another. It gives up when the link is broken and stays so. */
#pragma once

#include "tree/core/timeouts.h"
#include "tree/core/tree_node.h"

struct parent_link {
    const struct tree_timeouts *timeouts;
    const struct tree_node_ops *ops;
    void *ctx;
    Listeners *listeners; /* of the ancestors, the head's last */
    char *head_host;
    void *link;  /* in use; NULL if there is none */
    void *stdio; /* the agent's link while it lasts, in use or spare */
    bool dialing, silent;
    bool tcp_ok;        /* a dial or a probe has worked, or there is no other way than to dial */
    size_t stdio_bytes; /* bytes carried by the agent's link */
    msec_t heard, dial_at, retry_delay;
    msec_t move_by;    /* the latest time for the first move to TCP */
    msec_t stay_until; /* no move before then, unless the link is in trouble */
    msec_t give_up_at; /* MSEC_NEVER unless the link has broken and nothing was heard since */
    char *last_error;
};

/* What the owner must do next. */
enum parent_link_action {
    PARENT_LINK_STAY,
    PARENT_LINK_ATTACH, /* `link` is a new one */
    PARENT_LINK_GIVE_UP,
};

void parent_link_init(struct parent_link *parent, const Boot *boot, void *link,
                      const struct tree_timeouts *timeouts, const struct tree_node_ops *ops, void *ctx);
void parent_link_clear(struct parent_link *parent);

void parent_link_heard(struct parent_link *parent);
/* Counts traffic: much of it makes the move off the agent's link come early. */
void parent_link_carried(struct parent_link *parent, size_t bytes);
/* A message has come for this node: ranks may be starting or in MPI_Init, and loading TLS would slow them. */
void parent_link_delay_move(struct parent_link *parent);
/* A node does not move in the middle of a message: the head would have to send the rest again for each node.
 */
void parent_link_passed_down(struct parent_link *parent, const struct frame *frame);
/* Moves to the first of these that answers. */
void parent_link_reparent(struct parent_link *parent, const Listeners *listeners);
/* No more dials and no more deadlines. */
void parent_link_stop(struct parent_link *parent);

enum parent_link_action parent_link_ended(struct parent_link *parent, void *link, const char *why);
/* The parent cannot reach the head, and is ending. The fault may be the parent's alone, so a node that can
 * dial drops its links and tries the head once. */
enum parent_link_action parent_link_abandoned(struct parent_link *parent, const char *why);
enum parent_link_action parent_link_dialed(struct parent_link *parent, void *link);
enum parent_link_action parent_link_dial_failed(struct parent_link *parent, bool head_refused,
                                                const char *why);
enum parent_link_action parent_link_tick(struct parent_link *parent);
msec_t parent_link_deadline(const struct parent_link *parent);
/* Why it gave up. The caller frees it. */
char *parent_link_explain(const struct parent_link *parent);
