/* Which link ties a node to the tree: the agent's at first, then a dialled one, and another after a fault.
 * Silence only makes it look for another link. It gives up when the link is broken and stays so. */
#pragma once

#include "tree/core/timeouts.h"
#include "tree/core/tree_node.h"

struct tether {
    const struct pace *pace;
    const struct branch_ops *ops;
    void *ctx;
    Doors *doors;
    char *head_host;
    void *link;  /* in use; NULL if there is none */
    void *stdio; /* the agent's link while it lasts, in use or spare */
    bool dialing, silent;
    bool proven;       /* a dial or a knock has worked, or a dial must */
    size_t stdio_load; /* bytes carried by the agent's link */
    msec_t heard, dial_at, dial_pause;
    msec_t move_by;    /* the first move to TCP is put off no further */
    msec_t give_up_at; /* MSEC_NEVER unless the link has broken and nothing was heard since */
    char *trouble;     /* the last thing that went wrong */
};

/* What the owner must do next. */
enum tether_turn {
    TETHER_STAY,
    TETHER_ATTACH, /* `link` is a new one */
    TETHER_GIVE_UP,
};

void tether_init(struct tether *tether, const Boot *boot, void *link, const struct pace *pace,
                 const struct branch_ops *ops, void *ctx);
void tether_clear(struct tether *tether);

void tether_heard(struct tether *tether);
/* Counts traffic: much of it makes the move off the agent's link come early. */
void tether_carried(struct tether *tether, size_t bytes);
/* A message has come for this node: ranks may be starting or wiring up, and TLS would slow them. */
void tether_put_off_move(struct tether *tether);
/* Moves to the first of these that answers. */
void tether_rehome(struct tether *tether, const Doors *doors);
/* No more dials and no more deadlines. */
void tether_rest(struct tether *tether);

enum tether_turn tether_link_ended(struct tether *tether, void *link, const char *why);
enum tether_turn tether_dialed(struct tether *tether, void *link);
enum tether_turn tether_dial_failed(struct tether *tether, bool head_refused, const char *why);
enum tether_turn tether_tick(struct tether *tether);
msec_t tether_deadline(const struct tether *tether);
/* Why it gave up. The caller frees it. */
char *tether_explain(const struct tether *tether);
