/* Tells the user why a job fails: once, after the ranks' own last words, however many ranks it concerns. */
#pragma once

#include "head/core/state.h"

void announce_add_refusal(struct world *world, uint32_t rank, const Refusal *refusal);
/* A recoverable job has lost a rank. Of many at once, all but the first few wait for announce_losses(). */
void announce_loss(struct world *world, uint32_t rank, const struct cause *cause);
void announce_losses(struct world *world, bool now);
/* The host has taken ranks of the job with it. */
void announce_add_host(struct job *job, uint32_t node);
/* Tells what has waited long enough. */
void announce_advance(struct job *job);
/* Each tells now what has not been told. */
void announce_cause(struct job *job);
void announce_hosts(struct job *job);
void announce_failed_spawn(struct world *world);
/* Every rank has ended: tells the rest, and what became of the others. */
void announce_end(struct job *job);
void announce_clear(struct attempt *attempt);
