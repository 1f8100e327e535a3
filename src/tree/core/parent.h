/* Which link ties a node to the tree: the agent's at first, then a dialled one, and another after a fault.
 * Silence only makes it look for another link. It gives up when the link is broken and stays so. */
#pragma once

#include "tree/core/timeouts.h"
#include "tree/core/tree_node.h"

struct parent_link {
    const struct tree_timeouts *timeouts;
    const struct tree_node_ops *ops;
    void *ctx;
    Listeners *listeners;
    char *head_host;
    void *link;  /* in use; NULL if there is none */
    void *stdio; /* the agent's link while it lasts, in use or spare */
    bool dialing, silent;
    bool tcp_ok;       /* a dial or a knock has worked, or a dial must */
    size_t stdio_load; /* bytes carried by the agent's link */
    msec_t heard, dial_at, dial_pause;
    msec_t move_by;    /* the first move to TCP is put off no further */
    msec_t give_up_at; /* MSEC_NEVER unless the link has broken and nothing was heard since */
    char *trouble;     /* the last thing that went wrong */
};

/* What the owner must do next. */
enum parent_link_turn {
    PARENT_LINK_STAY,
    PARENT_LINK_ATTACH, /* `link` is a new one */
    PARENT_LINK_GIVE_UP,
};

void parent_link_init(struct parent_link *parent_link, const Boot *boot, void *link,
                      const struct tree_timeouts *timeouts, const struct tree_node_ops *ops, void *ctx);
void parent_link_clear(struct parent_link *parent_link);

void parent_link_heard(struct parent_link *parent_link);
/* Counts traffic: much of it makes the move off the agent's link come early. */
void parent_link_carried(struct parent_link *parent_link, size_t bytes);
/* A message has come for this node: ranks may be starting or wiring up, and TLS would slow them. */
void parent_link_put_off_move(struct parent_link *parent_link);
/* Moves to the first of these that answers. */
void parent_link_reparent(struct parent_link *parent_link, const Listeners *listeners);
/* No more dials and no more deadlines. */
void parent_link_rest(struct parent_link *parent_link);

enum parent_link_turn parent_link_link_ended(struct parent_link *parent_link, void *link, const char *why);
/* The parent cannot reach the head, and is ending. The fault may be the parent's alone, so a node that can
 * dial drops its links and tries the head once. */
enum parent_link_turn parent_link_parent_gave_up(struct parent_link *parent_link, const char *why);
enum parent_link_turn parent_link_dialed(struct parent_link *parent_link, void *link);
enum parent_link_turn parent_link_dial_failed(struct parent_link *parent_link, bool head_refused,
                                              const char *why);
enum parent_link_turn parent_link_tick(struct parent_link *parent_link);
msec_t parent_link_deadline(const struct parent_link *parent_link);
/* Why it gave up. The caller frees it. */
char *parent_link_explain(const struct parent_link *parent_link);
