/* Why a job fails: how a cause is worded, and which of several is kept. */
#pragma once

#include "head/core/state.h"

struct cause {
    Cause__Kind kind;
    int status;
    uint32_t ordinal, rank; /* ordinal 0: no rank */
    uint32_t node;          /* or ID_NONE */
    char *detail;
    const char *what; /* the part of `detail` that follows the rank's name */
    const char *hint;
    bool may_follow; /* it is what a rank does when a peer has died */
    Symptom symptom; /* what the rank's own error says about other ranks */
    msec_t at;
    msec_t error_at; /* when the rank wrote that error, or 0 */
};

/* Takes `detail`. */
struct cause cause_plain(const struct job *job, Cause__Kind kind, int status, char *detail);
/* Takes `what`, which completes a sentence about the rank. */
struct cause cause_of_rank(const struct world *world, uint32_t rank, Cause__Kind kind, int status,
                           char *what);
struct cause cause_unfinalized(const struct world *world, uint32_t rank);
struct cause cause_of_exit(const struct world *world, const Exit *exit);

/* Whether the job has failed in a way that a restart may make good, and has one left. */
bool cause_deserves_restart(const struct job *job);
/* Rules out any restart. If one was due, its failure is told and is no longer the cause, and this returns
 * true. */
bool cause_forgo_restart(struct job *job);

/* Each of these takes `cause`. */

/* Keeps it, and returns true, if it is the job's first. An interrupt that no rank has died of is none. */
bool cause_blame(struct job *job, struct cause cause);
/* The same, and the job is stopped. */
void cause_fail(struct job *job, struct cause cause);
/* It came to light after what it brought about. */
void cause_outrank(struct job *job, struct cause cause);
/* It came to light after a later failure, which need not be its consequence. */
void cause_precede(struct job *job, struct cause cause);
/* It has cost a recoverable job `count` ranks. */
void cause_count_loss(struct job *job, struct cause cause, size_t count);
/* The same for one rank, whose host goes on. The user is told. */
void cause_lose_rank(struct world *world, uint32_t rank, struct cause cause);
