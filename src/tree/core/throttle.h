/* Keeps a node's bulk messages out of its stream until the path to the head can take them, so that an exit or
 * an abort queues behind about a second of output, however slow the path is. */
#pragma once

#include <stdbool.h>

#include "lib/base/blob.h"
#include "lib/base/msec.h"
#include "lib/base/vec.h"

/* A zeroed one is empty. */
struct throttle {
    VEC(struct blob *) waiting;
    size_t first;
    size_t acked, acked_before; /* bytes, in this period and in the last */
    msec_t period_end;
    size_t unasked; /* bytes let through since an acknowledgement was asked for */
};

void throttle_clear(struct throttle *throttle);
/* Takes a reference. */
void throttle_add(struct throttle *throttle, struct blob *message);
void throttle_acked(struct throttle *throttle, size_t bytes, msec_t now);
/* The next message, for the caller to unref, or NULL if there is none or too much is `in_flight`. `ack_now`:
 * the head should acknowledge it at once. */
struct blob *throttle_next(struct throttle *throttle, size_t in_flight, msec_t now, bool *ack_now);
