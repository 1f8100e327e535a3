/* A voter's part in a standby: takes part in the election, and runs the recorder, and with it the head, while
 * it leads. */
#pragma once

#include "detach/standby_link.h"
#include "lib/os/reaper.h"

struct leadership;

/* Called from the event loop. */
struct leadership_ops {
    /* A connection that has brought no answer for `answer_timeout` should be made anew. */
    void (*to_peer)(void *ctx, uint32_t peer, const StandbyMsg *msg, msec_t answer_timeout);
    /* What the recorder tells of the job's start. */
    void (*to_command)(void *ctx, const StandbyMsg *msg);
    /* The job has ended, and the recorder with it. */
    void (*over)(void *ctx);
};

/* Borrows `job`. NULL if the host `self` is not among the voters. */
struct leadership *leadership_new(struct event_base *loop, struct reaper *reaper, const DetachedJob *job,
                                  const StandbyMsg__Go *go, uint32_t self, const struct leadership_ops *ops,
                                  void *ctx);
void leadership_free(struct leadership *leadership);
/* The answer goes to `caller`, unless that is NULL. */
void leadership_receive(struct leadership *leadership, const Vote *vote, struct standby_link *caller);
/* Whether some voter has led lately. */
bool leadership_is_led(const struct leadership *leadership);
/* The command has gone before the ranks started. */
void leadership_cancel(struct leadership *leadership);
