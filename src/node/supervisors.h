/* A node's supervisors: gives each job one, and passes messages between them and the head.
 *
 * A supervisor has one job at a time. One whose job has left nothing in it, not even libpmix, takes another,
 * which spares a batch of short jobs a fork for each. One is always kept, to clean up should the node be
 * killed. */
#pragma once

#include "lib/os/reaper.h"
#include "supervisor/main.h"

struct supervisors;

/* Called from the event loop. */
struct supervisors_ops {
    /* As node_tree_io_send(). */
    void (*to_head)(void *ctx, struct blob *message, bool bulk);
    /* The host is lost, for this reason. The supervisors are being closed. */
    void (*broken)(void *ctx, const char *why);
    /* The last one has ended, after `broken` or supervisors_close(). */
    void (*closed)(void *ctx);
};

/* How many small jobs the limits on open files and on this user's processes leave room for. At least 1. */
uint32_t supervisors_capacity(void);

/* Borrows `facts`. */
struct supervisors *supervisors_new(struct event_base *loop, struct reaper *reaper, struct host_facts *facts,
                                    const struct supervisors_ops *ops, void *ctx);
/* Only after `closed`. */
void supervisors_free(struct supervisors *all);
/* Takes whatever the head sends, but for Relay and Record. `packed` is the same message. */
void supervisors_receive(struct supervisors *all, const Msg *msg, const uint8_t *packed, size_t size);
/* As supervisor_set_lease(), for every job that can restart. */
void supervisors_set_lease(struct supervisors *all, msec_t until);
/* A signal from outside has reached the node. */
void supervisors_signal(struct supervisors *all, int signo);
/* The head is done with this node, or gone. Nothing is sent to it afterwards. */
void supervisors_close(struct supervisors *all, bool head_vanished);
/* The host cannot go on: kills every rank, and calls `broken`. */
void supervisors_abandon(struct supervisors *all, const char *why);
