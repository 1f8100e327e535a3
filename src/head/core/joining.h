/* A job whose hosts come by themselves (--join): who gets in, when there are enough, and when the job grows.
 * The head's own host is node 0. Any other is an *applicant*, a client on the join port, until it is given a
 * node. It then holds one of the job's *places*, which give the hosts their order. */
#pragma once

#include "head/core/state.h"

/* NULL for a pool that has no JoinSpec. */
struct joining *joining_new(struct head *head);
void joining_free(struct joining *joining);

/* These three take NULL. */
void joining_from_client(struct joining *joining, uint64_t client, const Join *join);
void joining_client_gone(struct joining *joining, uint64_t client);
/* The node has sent a Join back. */
void joining_node_answered(struct joining *joining, uint32_t node);

/* Time has passed. Takes NULL. */
void joining_tick(struct joining *joining);
/* Call it before the scheduler runs. */
void joining_advance(struct joining *joining);
/* Whether the job, which waits, has the hosts for its next try. */
bool joining_is_ready(const struct joining *joining);
/* Whether the head's own host has left, so that another head must take the job on. Takes NULL. */
bool joining_head_leaves(const struct joining *joining);
/* Sends away those who still wait, unless the job goes on. */
void joining_job_ended(struct joining *joining, const Finished *finished);
/* An address at which the other hosts reach this node's. */
const char *joining_address(const struct joining *joining, uint32_t node);
