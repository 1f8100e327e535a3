/* The node's parent. Whichever of the two dies, the other kills what is left and removes the files. */
#pragma once

#include <event2/event.h>

#include "base/error.h"
#include "base/msec.h"
#include "os/folder.h"

/* The node's end of the bond. */
struct keeper;

struct keeper_config {
    const char *name; /* the node's process name; empty to keep it */
    /* A node whose loop stands still for `patience` is killed, unless a signal has stopped it. Before the
     * loop's first turn it has `start_time` more. */
    msec_t patience, start_time;
    /* Each runs in the keeper: after the fork, and when the node has died other than by exiting with 0. */
    void (*forked)(void *ctx);
    void (*died)(void *ctx, const char *how);
    void *ctx;
};

/* The signals that users and batch systems send from outside. The list ends with 0. */
extern const int keeper_signals[];

/* Forks, and returns only in the child, which is the node, with keeper_signals blocked and SIGPIPE ignored.
 * Call it before the process has threads. NULL on failure.
 * What the node starts other than through the spawner, such as ssh, is never killed as a leftover. */
struct keeper *keeper_start(const struct keeper_config *config, struct error *err);
/* Removes the node's files. */
void keeper_free(struct keeper *keeper);

/* Returns a timer, for the caller to free, that shows the keeper that `loop` turns. */
struct event *keeper_reassure(struct keeper *keeper, struct event_base *loop);
/* Has the node killed, and so its keeper clean up, unless keeper_disarm() comes within so many milliseconds.
 */
void keeper_arm(struct keeper *keeper, int patience);
void keeper_disarm(struct keeper *keeper);

/* The node's private folders, for temporary files and for shared memory. They are made on first use. */
struct folder *keeper_temp_folder(struct keeper *keeper);
struct folder *keeper_shm_folder(struct keeper *keeper);
/* Gives one byte for each of keeper_signals that reaches the keeper, and end of file when it dies. */
int keeper_fd(const struct keeper *keeper);
