/* Runs one job's ranks on this host: joins the state machine to processes, pipes, files and libpmix. */
#pragma once

#include "lib/base/msec.h"
#include "lib/os/reaper.h"
#include "supervisor/main.h"

struct supervisor;

/* Called from the event loop. */
struct supervisor_ops {
    /* Takes `packed`. `bulk`: as msg_is_bulk() has it. */
    void (*to_head)(void *ctx, struct blob *packed, bool bulk);
    /* The job is over here, and its files are removed. With `reusable` nothing of it is left in this process,
     * which may then take another job; otherwise it must end. */
    void (*cleaned)(void *ctx, bool reusable);
    /* The job's ranks have ended and left nothing: once their worlds are forgotten, supervisor_forget_job()
     * can stand for Clean. */
    void (*nothing_to_clean)(void *ctx);
    /* The whole host has been explored, which takes a while; the text may serve later supervisors. */
    void (*explored)(void *ctx, const char *topology_xml);
    /* The job cannot go on here, for this reason. */
    void (*broken)(void *ctx, const char *why);
};

/* Borrows `config`. Call it before the process has threads. */
struct supervisor *supervisor_new(struct event_base *loop, struct reaper *reaper,
                                  struct supervisor_config *config, const struct supervisor_ops *ops,
                                  void *ctx);
/* Takes what the head sends for the job. */
void supervisor_receive(struct supervisor *supervisor, const Msg *msg);
/* Ranks of a job that can restart run only `until` then, by boot_clock_now(). At first none may. */
void supervisor_set_lease(struct supervisor *supervisor, msec_t until);
/* A signal from outside has reached this process, or with `at_node` the node. */
void supervisor_signalled(struct supervisor *supervisor, int signo, bool at_node);
/* Removes the job's files, and makes ready for another. */
void supervisor_forget_job(struct supervisor *supervisor);
/* The head is gone, so output is dropped from now on, unless this host's own command prints it. `vanished` is
 * as in core/wind_down.h. */
void supervisor_lose_head(struct supervisor *supervisor, bool vanished);
/* Call it often after that, until it says that the ranks' time is over. */
bool supervisor_winds_down(struct supervisor *supervisor);
/* Kills every rank and all that ranks left, and removes their files. Nothing is sent afterwards. */
void supervisor_free(struct supervisor *supervisor);
