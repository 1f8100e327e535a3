/* Tells the user why a job fails: once, after the ranks' own last words, however many ranks it concerns. */
#pragma once

#include "head/core/cause.h"

/* Ranks that did not start, for one reason. */
struct refused {
    Refusal *refusal;
    uint32_t world;
    struct idset ranks;
};

void failure_messages_add_refusal(struct world *world, uint32_t rank, const Refusal *refusal);
/* A recoverable job has lost a rank. Of many at once, all but the first few wait for
 * failure_messages_losses(). */
void failure_messages_loss(struct world *world, uint32_t rank, const struct cause *cause);
void failure_messages_losses(struct world *world, bool now);
/* The host has taken ranks of the job with it. */
void failure_messages_add_host(struct job *job, uint32_t node);
/* Tells what has waited long enough. */
void failure_messages_advance(struct job *job);
/* Each tells now what has not been told. */
void failure_messages_cause(struct job *job);
void failure_messages_hosts(struct job *job);
void failure_messages_failed_spawn(struct world *world);
/* Every rank has ended: tells the rest, and what became of the others. */
void failure_messages_end(struct job *job);
void failure_messages_clear(struct attempt *attempt);
