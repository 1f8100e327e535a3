/* Runs ranks on this host: joins the node's state machine to processes, pipes, files and libpmix. */
#pragma once

#include "base/msec.h"
#include "daemon/uplink.h"

struct host;

struct host_config {
    struct boot *boot;
    struct keeper *keeper;
    struct sink head;
    /* The node cannot go on, for this reason: its keeper is dead, or it was told by a signal to end. */
    void (*broken)(void *ctx, const char *why);
    void *ctx;
};

/* Sends Hello. Call it before the process has threads. NULL on failure. */
struct host *host_new(struct event_base *loop, struct reaper *reaper, const struct host_config *config,
                      struct error *err);
/* Takes whatever the head sends, but for Relay and Record. */
void host_receive(struct host *host, const Msg *msg);
/* Ranks of jobs that can restart run only `until` then, by boot_clock_now(). At first none may. */
void host_set_lease(struct host *host, msec_t until);
/* Once the head is gone, and then now and again: whether ranks still have time that a batch system grants.
 * Slurm kills a launcher as soon as the script around it has died of the SIGTERM that begins that time. */
bool host_winds_down(struct host *host, msec_t head_gone_at);
/* Kills every rank and all that ranks left, and removes their files. Spares the children that others
 * have the reaper watch. Nothing is sent afterwards. */
void host_free(struct host *host);
