/* Compares what the real code says and does with what has happened. */
#pragma once

#include "model.h"

/* Learns of new worlds, and of what their parents are told. */
void oracle_head_sends(struct sim *sim, const Msg *msg);
void oracle_rank_started(const struct rank *rank);
void oracle_world_drained(struct world *world);
void oracle_host_lost(struct sim *sim, struct host *host, const char *detail);
void oracle_job_ended(struct job *job);
/* `quiet`: no event is left. */
void oracle_run_ended(const struct sim *sim, bool quiet);
/* It has been started or signalled. */
void oracle_rank_may_run(const struct rank *rank);
/* A millisecond after the end of a daemon's pause. */
void oracle_daemon_woke(void *arg);
