/* A job's life: waiting, preloading, running, cleaning up, perhaps again, and its last output. */
#pragma once

#include "head/core/blame.h"
#include "head/core/cause.h"
#include "head/core/failure_messages.h"
#include "head/core/hangs.h"
#include "head/core/health.h"
#include "head/core/job_hosts.h"
#include "head/core/leftovers.h"
#include "head/core/retry.h"
#include "head/core/state.h"
#include "head/core/stop.h"
#include "lib/placement/place.h"

enum job_phase {
    PHASE_WAITING, /* for hosts or slots */
    PHASE_STAGING, /* files are being preloaded */
    PHASE_RUNNING,
    PHASE_CLEANING,
    PHASE_FLUSHING,
    PHASE_ENDED, /* its last record is being written */
};

/* One run of a job, from a start or a restart to the end of its ranks. */
struct attempt {
    VEC(struct world *) live, past;
    VEC(struct spawn *) spawns; /* that wait for their translation, hosts or slots */
    VEC(struct refused) refused;
    VEC(uint32_t) held; /* the node of each slot that is kept for a replacement */
    uint32_t ordinals, running;
    uint32_t hardware;                                                    /* kept by tuning.c */
    uint64_t started, stopped, lost, failed, last_errors, stopped_errors; /* ranks */
    struct blame blame;
    struct map crashes; /* kept by crash_report.c */
    struct cause cause, first_loss;
    struct cause unfinalized_exit; /* a rank that was allowed to leave unfinalized, and was then missed */
    struct idset untold_hosts;     /* lost with its ranks */
    char *consequence;             /* what was taken for the cause at first */
    bool announced, corrected;
    bool restart_asked; /* it is being stopped for a restart that --restarts does not count */
    msec_t hosts_deadline, burst_end;
    uint32_t burst; /* ranks lost in the time up to `burst_end` */
    struct linger linger;
    struct hangs hangs;
    struct health health;
    enum stop_step stop;
    msec_t stop_deadline;
};

struct job {
    struct head *head;
    uint32_t id;
    uint32_t origin; /* the node that the client came through, or ID_NONE */
    char *label;
    uint64_t client; /* 0 once it has gone */
    Submit *submit;
    JobSpec *spec; /* the submit's */
    /* It waits until all of the pool's hosts have started, keeps some as spares, may add more, and is told
     * what becomes of each. Otherwise it takes what is up, and hears only of the hosts that it runs on. */
    bool owns_hosts;
    /* It queues with other jobs for slots and GPUs, never takes more than are free, and its time counts from
     * when it leaves the queue. */
    bool takes_turns;
    bool touched;
    enum job_phase phase;
    msec_t submitted, queued, deadline;
    msec_t queue_time;     /* how long it waited in a pool before its first start */
    msec_t hurry_deadline; /* for the client to answer Hurry */
    struct attempt attempt;
    uint32_t restarts, free_restarts; /* all, and those of them that were asked for */
    bool restarting;
    struct retry retry;
    uint32_t max_per_host; /* ranks, in a restart; 0: no such limit */

    VEC(uint32_t) hosts, spares; /* if it owns its hosts: the nodes that it may use, in order */
    struct host_changes changes;
    struct idset revived;         /* of its hosts, those that are being started for a restart */
    struct idset nodes;           /* that have heard of it */
    struct idset unclean;         /* that hold its files */
    struct idset staging, staged; /* that are getting the preloaded files, and that have them */
    struct idset awaited;         /* for Stored or Cleaned */
    struct idset signalled;       /* for Signalled */
    struct idset unfenced;        /* lost with its ranks, which may still be running */
    uint64_t checked_at_losses;   /* 1 + the head's losses when it was last found to fit the pool */
    bool told_at_home;            /* that a host lacks its directory */
    bool fitted;                  /* it did once */
    bool wrote, hurried, flushed, paused, confirming, told_waiting, told_running, told_unfenced;

    int interrupt; /* the signal from outside */
    msec_t interrupted_at;
    bool impatient; /* a second Ctrl-C, or SIGKILL, has come from outside */
    bool timed_out;
    bool final; /* it must not restart */
    VEC(JobEvent *) events;
    VEC(uint64_t) waiters;

    bool accepted; /* its first record is there, and its client has been told */
    uint32_t unwritten_records;
    msec_t record_deadline;
    JobStatus *result; /* once it has ended */
};

void job_submit(struct head *head, uint64_t client, const Submit *submit);
void job_free(struct job *job);
/* Has job_advance() called before the head is done with the event at hand. */
void job_touch(struct job *job);
/* May end and free the job. */
void job_advance(struct job *job);
/* Stops the ranks of a job that is running, and starts them again, without using up a restart. */
void job_ask_restart(struct job *job, const char *why);
/* Says that a try begins which is not the first. */
void job_tell_restart(struct job *job, bool asked, const char *when);
/* To its client, and to the commands of the hosts that have joined it. */
void job_to_commands(struct job *job, const ProtobufCMessage *body);
/* Its first world has a place. */
void job_begin(struct job *job, const struct placed *placed);
/* Its files are on every host. */
void job_staged(struct job *job);

/* One of its records is written. */
void job_recorded(struct head *head, uint32_t id);
/* Takes Interrupted and Cleaned, and from the command of a host that has joined, Stop, Signal and Flush. */
void job_from_node(struct head *head, uint32_t node, const Msg *msg);
/* Takes Stop, Flush and Hurry. */
void job_from_client(struct head *head, uint64_t client, const Msg *msg);
/* The job, if it is this client's; else NULL. */
struct job *job_of_client(const struct head *head, uint32_t id, uint64_t client);
void job_client_gone(struct job *job, uint64_t client);
void job_host_lost(struct job *job, uint32_t node);
void job_supervisor_lost(struct head *head, uint32_t node, const SupervisorLost *lost);
