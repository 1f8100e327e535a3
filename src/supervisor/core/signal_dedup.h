/* Turns the copies of one signal from outside into one delivery to the ranks.
 *
 * A batch system may signal the launcher, the node (its task), or every process of the step, ranks
 * included; it does not say which. Copies that come close together are one event, and who got one
 * tells whether the ranks did. */
#pragma once

#include <stdbool.h>

#include "lib/base/msec.h"
#include "lib/base/vec.h"

enum receiver {
    RECEIVER_LAUNCHER = 1,
    RECEIVER_NODE = 2,
    RECEIVER_SUPERVISOR = 4,
    RECEIVER_HOST = RECEIVER_NODE | RECEIVER_SUPERVISOR,
};

struct signal_event {
    int signo;
    unsigned receivers;
    uint32_t job, world; /* whose launcher got it */
    bool stop;
    bool job_served; /* that job needs no more */
    msec_t began, due;
};

/* A zeroed one is empty. */
struct signal_dedup {
    VEC(struct signal_event) events;
};

/* The recent event of this signal of which the receiver may have got a copy, or NULL. */
struct signal_event *signal_dedup_find(struct signal_dedup *dedup, int signo, enum receiver receiver,
                                       msec_t now);
/* Adds the receiver to that event or to a new one, which is then due once other copies have had time. */
struct signal_event *signal_dedup_note(struct signal_dedup *dedup, int signo, enum receiver receiver,
                                       msec_t now);
/* An event that is due, each once, or NULL. Forgets old ones. */
struct signal_event *signal_dedup_next_due(struct signal_dedup *dedup, msec_t now);
msec_t signal_dedup_deadline(const struct signal_dedup *dedup);
