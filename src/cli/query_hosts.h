/* Starts or joins a command's pool, and learns what its hosts are like. */
#pragma once

#include "cli/options/command.h"
#include "client/job_client.h"

/* NULL on failure. */
struct job_client *query_hosts_begin(const struct command *command, struct error *err);
/* Waits for the client's hosts to start and gives the answer to READY, or to EXAMINE if `examine` is not
 * NULL. NULL if that is interrupted or the pool is lost. The caller frees it with wire_free(). */
Answer *query_hosts_ask(struct job_client *client, JobSpec *examine);
/* The exit status for an answer that is NULL or holds an error, after saying why. Else 0. */
int query_hosts_status(struct job_client *client, const Answer *answer);
/* Starts the daemons, fills one shape for each of the pool's hosts, and stops them. */
bool query_hosts_shapes(const PoolSpec *pool, HostShape **shapes, struct error *err);
