/* The deadlines of everything that waits in the exchange, in a binary heap. */
#pragma once

#include "lib/base/msec.h"
#include "lib/base/vec.h"

struct exchange;

/* A member of the struct that waits: a round, a lookup or a get. */
struct timeout {
    void (*expire)(struct exchange *exchange, void *owner);
    void *owner;
    msec_t deadline;
    size_t position; /* in the heap, from 1; 0 while it is not set */
};

struct timeouts {
    VEC(struct timeout *) heap;
};

/* Replaces the deadline. MSEC_NEVER cancels it, which must be done before the owner is freed. */
void timeouts_set(struct timeouts *timeouts, struct timeout *timeout, msec_t deadline);
msec_t timeouts_next(const struct timeouts *timeouts);
/* Cancels each one that is due, and then calls its `expire`. */
void timeouts_run(struct timeouts *timeouts, struct exchange *exchange, msec_t now);
