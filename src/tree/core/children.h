/* The side of the head or of a relay that faces the nodes below: their links, the routes to them,
 * heartbeats, and the agents that started them. Its state grows with the subtree alone. */
#pragma once

#include "tree/core/ops.h"
#include "tree/core/timeouts.h"

struct fan;

struct fan_config {
    uint32_t node; /* or NODE_HEAD */
    const struct pace *pace;
    const struct tree_ops *ops;
    void *ctx;
    /* Comes last in a call, or between two children in fan_tick(). */
    void (*sighted)(void *owner, const Sighting *sighting);
    void *owner;
};

struct fan *fan_new(const struct fan_config *config);
void fan_free(struct fan *fan);

/* A frame from below. True if it goes on toward the head, as changed here. */
bool fan_receive(struct fan *fan, void *link, struct frame *frame);
void fan_heard(struct fan *fan, void *link);
void fan_link_ended(struct fan *fan, void *link, const char *why);

/* Sends FRAME_DOWN once on each link that leads to any of `nodes`. */
void fan_multicast(struct fan *fan, const struct idset *nodes, const struct frame *frame);
/* Sends a frame toward its node. FRAME_EXPEL takes the route with it. */
void fan_unicast(struct fan *fan, const struct frame *frame);
/* Sends a frame to each child. */
void fan_tell_children(struct fan *fan, const struct frame *frame);

/* Adds this end's door to `boot`, ahead of those of its `ancestors`, and starts an agent. */
void fan_start(struct fan *fan, const Boot *boot, Door *const *ancestors, size_t count);
void fan_agent_ended(struct fan *fan, const struct agent_end *end);
/* Fails a start whose node has not been booted yet. */
void fan_withdraw(struct fan *fan, uint32_t node);
void fan_cancel(struct fan *fan, uint32_t node);

/* `closed` follows from a tick once the children have ended, or have been silent for `patience`. */
void fan_close(struct fan *fan, msec_t patience);
msec_t fan_deadline(const struct fan *fan);
void fan_tick(struct fan *fan);

enum {
    FAN_CLOSING_PATIENCE = 2000
};
