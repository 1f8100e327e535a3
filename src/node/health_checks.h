/* Runs jobs' health checks on this host. Each gets a process that is the subreaper of all that it starts, and
 * that kills them when the check has ended, its time is up, or the node hangs up. */
#pragma once

#include "lib/os/reaper.h"
#include "supervisor/main.h"

struct health_checks;

/* Borrows `facts`. `head` gets Checked. */
struct health_checks *health_checks_new(struct event_base *loop, struct reaper *reaper,
                                        const struct host_facts *facts, struct sink head);
/* Ends the checks that still run, and waits a few seconds at most until they have. */
void health_checks_free(struct health_checks *checks);
/* `temp_dir` is as in struct env_host. */
void health_checks_receive(struct health_checks *checks, const Check *check, char *temp_dir);
