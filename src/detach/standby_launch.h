/* The command's part in detaching a job over ssh: starts a standby on each host, and chooses the voters. */
#pragma once

#include "detach/standby_link.h"
#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "tree/launch/agent.h"

struct standby_launch;

enum standby_launch_result {
    STANDBYS_READY,
    STANDBYS_UNFIT,  /* the hosts cannot carry the job by themselves */
    STANDBYS_FAILED, /* the job cannot start at all */
};

/* Borrows `job`, which has a host other than this one. `ops` gets what the recorder tells after
 * standby_launch_go(). */
struct standby_launch *standby_launch_new(struct event_base *loop, const DetachedJob *job,
                                          const struct standby_link_ops *ops, void *ctx);
/* Standbys that have had no Go end. */
void standby_launch_free(struct standby_launch *launch);
/* Runs the loop until every standby is ready or has failed. Unless that gives STANDBYS_READY, `err` says why.
 */
enum standby_launch_result standby_launch_prepare(struct standby_launch *launch, struct error *err);
/* The hosts that may run the head, the first one first. If that is one although the job may restart,
 * `why_alone` says what is lacking. */
const StandbyMsg__Go *standby_launch_voters(struct standby_launch *launch, const char **why_alone);
struct agent_way standby_launch_way(const struct standby_launch *launch, uint32_t index);
void standby_launch_go(struct standby_launch *launch, const char *description);
