/* The node's parent. Whichever of the two dies, the other kills what is left and removes the files. */
#pragma once

#include "base/error.h"

/* The node's end of the bond. */
struct keeper;

struct keeper_config {
    const char *id; /* of the launch */
    unsigned node;
    const char *name; /* the node's process name; empty to keep it */
    /* Each runs in the keeper: after the fork, and when the node has died other than by exiting with 0. */
    void (*forked)(void *ctx);
    void (*died)(void *ctx, const char *how);
    void *ctx;
};

/* Forks, and returns only in the child, which is the node. Call it before the process has threads.
 * NULL on failure. */
struct keeper *keeper_start(const struct keeper_config *config, struct error *err);
/* Removes the node's files. */
void keeper_free(struct keeper *keeper);
/* Has a file outside the node's own folders removed when the node ends, however that happens. */
void keeper_remove_later(struct keeper *keeper, const char *path);
