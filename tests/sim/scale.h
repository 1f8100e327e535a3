/* What `sim scale` adds to the model: processors that take time, the start of an Open MPI program, and the
 * figures. README.md tells what the numbers stand for. */
#pragma once

#include "daemon.h"
#include "launcher.h"

enum {
    SCALE_RANKS_PER_HOST = 64,
    SCALE_VALUE_SIZE = 300, /* what a rank brings to its first fence */
};

void scale_prepare(struct sim *sim);
/* Prints the figures of a run that has ended. */
void scale_report(const struct sim *sim);

/* Says whether the head's own code runs from now on, and returns whether it has until now. The head is kept
 * busy for as long as that code really takes. Does nothing in other runs than `sim scale`. */
bool scale_time_head(struct launcher *launcher, bool runs);
/* Keeps a daemon busy for as long as a real one works on the message. */
void scale_take_time(struct daemon *daemon, const Msg *msg);

/* As process_delay(). Ranks go in groups, since millions of single ones would fit no cache. */
msec_t scale_delay(const struct rank *rank, uint32_t most);
/* How long STEP_SET_UP or STEP_COMPUTE takes. */
msec_t scale_begin_step(const struct rank *rank, enum step step);
/* Whose values the rank has to fetch in STEP_MEET_PEERS, or ID_NONE. */
uint32_t scale_peer(const struct rank *rank);
