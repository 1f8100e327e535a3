/* A control socket, and the user's commands that have connected to it. Nobody else gets in. */
#pragma once

#include <event2/event.h>

#include "base/idset.h"
#include "control/state_dir.h"

struct door;

/* Called from the event loop. Clients are numbered from 1. */
struct door_ops {
    void (*message)(void *ctx, uint32_t client, const uint8_t *data, size_t size);
    void (*gone)(void *ctx, uint32_t client);
};

/* `node` is ID_NONE for the head's. Borrows `dir` for the door's life. NULL on failure. */
struct door *door_open(struct event_base *loop, const struct state_dir *dir, const char *id, uint32_t node,
                       const struct door_ops *ops, void *ctx, struct error *err);
void door_close(struct door *door);
/* Lets clients find the door by a pool's name. False if a live pool has that name. */
bool door_take_name(struct door *door, const char *pool_name);
/* Passes over a client that has gone. */
void door_send(struct door *door, uint32_t client, const uint8_t *data, size_t size);
void door_send_all(struct door *door, const uint8_t *data, size_t size);
