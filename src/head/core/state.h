/* What the head knows. Private to this folder.
 *
 * Messages only change this state and touch the jobs concerned. Whatever follows from a change, and from
 * the passing of time, is decided afterwards in job_advance(). */
#pragma once

#include "head/core/head.h"
#include "lib/base/map.h"

struct pool_host { /* a host of the pool */
    HostSpec *spec;
    Hello *hello;            /* NULL until it is up */
    HostStatus__State state; /* never SILENT or SPARE, which only reports use */
    bool silent;             /* or it was when it was lost */
    bool stuck;              /* it answered, but was given up because a rank outlasted SIGKILL */
    bool fenced;             /* no rank with a lease runs there, or ever will */
    struct idset clients;    /* that are connected to its node, by their numbers there */
    char *detail, *hint;     /* why it is silent, failed or lost */
    uint32_t slots, busy, busy_gpus;
};

struct rank {
    uint32_t node, slots, gpus, pid;
    RankStatus__State state;
    uint32_t code, signal;
    uint32_t inits;         /* how often it has initialized */
    uint8_t active;         /* a bit for each protocol that is initialized and not finalized */
    bool finalizes_at_exit; /* MPICH 5 */
    bool left_pmi;          /* with a finalize that may have shut its socket down for good */
    bool aborted, lost, paused, waiting;
    uint32_t owed[2]; /* bytes of each stream that the client has not given Credit for */
    uint64_t rss_kb, max_rss_kb, cpu_ms;
    ProtobufCBinaryData last_errors;
    char *stack;
};

/* A rank's request for more ranks. */
struct spawn {
    uint32_t id;
    uint32_t node; /* where the answer goes */
    Request *request;
    JobSpec *spec;          /* NULL until the request is translated, and again once a world has taken it */
    struct idset new_hosts; /* that it has asked to add */
    msec_t deadline;        /* for free slots; until it is translated, for telling the user of the wait */
};

struct world {
    struct job *job;
    World *wire;
    uint32_t ordinal;
    JobSpec *spec; /* NULL once it has ended */
    char *program; /* of its first app */
    struct rank *ranks;
    uint32_t running;
    struct idset nodes, unstarted, undrained;
    bool launched;
    msec_t last_exit; /* of its ranks so far */
    msec_t start_deadline;
    bool seemed_slow;

    struct spawn *spawn; /* until it is answered */
    bool doomed;         /* a spawn that failed: its ranks' ends mean nothing to the job */
    bool parent_waits;   /* until every rank has initialized, unseen by the head */

    uint32_t most_inits;
    uint32_t
        uninitialized_rank; /* of the ranks that have ended, the first with the fewest inits; or ID_NONE */
    msec_t uninitialized_rank_deadline;
    struct idset doubtful; /* ranks that ended unfinalized, but may have done no wrong */
    msec_t doubt_deadline;
    struct map untold_losses; /* what happened -> to which ranks */
};

struct cause {
    Cause__Kind kind;
    int status;
    uint32_t ordinal, rank; /* ordinal 0: no rank */
    uint32_t node;          /* or ID_NONE */
    char *detail;
    const char *what; /* the part of `detail` that follows the rank's name */
    const char *hint;
    bool may_follow; /* it is what a rank does when a peer has died */
    msec_t at;
};

/* Ranks that did not start, for one reason. */
struct refused {
    Refusal *refusal;
    uint32_t world;
    struct idset ranks;
};

enum job_phase {
    PHASE_WAITING, /* for hosts or slots */
    PHASE_STAGING, /* files are being preloaded */
    PHASE_RUNNING,
    PHASE_CLEANING,
    PHASE_FLUSHING,
    PHASE_ENDED, /* its last record is being written */
};

enum stop_step {
    STOP_NONE,
    STOP_DUE,  /* at `stop_deadline`, or when nothing more is to be learnt from the ranks */
    STOP_TERM, /* SIGKILL follows at `stop_deadline` */
    STOP_KILL, /* hosts whose ranks still run are given up at `stop_deadline` */
};

/* What the head knows of the processes that ranks have left running. */
struct linger {
    struct idset nodes, told_nodes; /* that have some, and that have been sent Linger */
    uint64_t told_linger_ms, told_grace_ms;
    bool working; /* some have been waited for because they still work */
    struct map untold[LEFTOVERS__NEWS__UNKILLABLE + 1]; /* for each kind of news: command -> nodes */
    msec_t tell_at;                                     /* 0: nothing is untold */
};

/* One run of a job, from a start or a restart to the end of its ranks. */
struct attempt {
    VEC(struct world *) live, past;
    VEC(struct spawn *) spawns; /* that wait for their translation, hosts or slots */
    VEC(struct refused) refused;
    VEC(uint32_t) held; /* the node of each slot that is kept for a replacement */
    uint32_t ordinals, running;
    uint64_t started, stopped, lost, failed, last_errors; /* ranks */
    struct cause cause, first_loss;
    struct cause unfinalized_exit; /* a rank that was allowed to leave unfinalized, and was then missed */
    struct idset untold_hosts;     /* lost with its ranks */
    char *consequence;             /* what was taken for the cause at first */
    bool announced, corrected;
    msec_t hosts_deadline, burst_end;
    uint32_t burst; /* ranks lost in the time up to `burst_end` */
    struct linger linger;
    enum stop_step stop;
    msec_t stop_deadline;
};

struct job {
    struct head *head;
    uint32_t id;
    char *label;
    uint64_t client; /* 0 once it has gone */
    uint32_t origin; /* the node that the client came through, or ID_NONE */
    Submit *submit;
    JobSpec *spec; /* the submit's */
    /* It waits until all of the pool's hosts have started, keeps some as spares, may add more, and is told
     * what becomes of each. Otherwise it takes what is up, and hears only of the hosts that it runs on. */
    bool owns_hosts;
    /* It queues with other jobs for slots and GPUs, never takes more than are free, and its time counts from
     * when it leaves the queue. */
    bool takes_turns;
    enum job_phase phase;
    bool touched;
    msec_t submitted, queued, deadline;
    msec_t scheduler_time; /* how long it waited in a pool before its first start */
    msec_t echo_deadline;  /* for the client to answer Hurry */
    struct attempt attempt;
    uint32_t restarts;
    bool restarting;
    uint32_t max_per_host; /* ranks, in a restart; 0: no such limit */

    VEC(uint32_t) hosts, spares;  /* if it owns its hosts: the nodes that it may use, in order */
    struct idset revived;         /* of its hosts, those that are being started for a restart */
    struct idset nodes;           /* that have heard of it */
    struct idset unclean;         /* that hold its files */
    struct idset staging, staged; /* that are getting the preloaded files, and that have them */
    struct idset awaited;         /* for Stored or Cleaned */
    struct idset signalled;       /* for Signalled */
    struct idset unfenced;        /* lost with its ranks, which may still be running */
    uint64_t vetted;              /* 1 + the head's losses when it was last found to fit the pool */
    bool fitted;                  /* it did once */
    bool wrote, hurried, flushed, paused, confirming, told_waiting, told_unfenced;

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

/* An Ask whose answer must wait. */
struct question {
    uint64_t id, client; /* client 0: a job's time limit asks */
    Ask *ask;
    struct idset hosts; /* READY and ADD: those that it is about */
    size_t awaited;     /* answers from nodes */
    bool sent;
    msec_t deadline;
    struct map examined; /* node -> Examined */
};

struct head {
    struct head_config config;
    struct head_ops ops;
    void *ctx;
    msec_t now, wake; /* `wake` is the next deadline */
    msec_t awake;     /* no deadline counts before this */
    struct exchange *exchange;

    VEC(struct pool_host) members;
    struct idset usable; /* up, and not draining */
    struct idset starting, draining;
    struct map machines;                 /* under Slurm: the name that hosts call themselves -> those nodes */
    uint64_t losses;                     /* of usable hosts, ever */
    struct idset fell_silent, came_back; /* not told yet */
    msec_t first_failure, silence_notice_deadline, progress_deadline;

    struct map jobs, worlds; /* by id */
    struct map queue;        /* the jobs that wait, by id, in order of arrival */
    struct idset spawning;   /* the jobs with a spawn that waits for slots or hosts */
    VEC(uint32_t) touched;
    bool reschedule, stopping, stopped;
    uint32_t last_job, last_world, last_spawn;
    uint64_t jobs_ended, jobs_failed;

    struct map questions;
    uint64_t last_question;
};

void head_to_node(struct head *head, uint32_t node, const ProtobufCMessage *body);
/* Passes over nodes that are no longer there. */
void head_to_nodes(struct head *head, const struct idset *nodes, const ProtobufCMessage *body);
void head_to_client(struct head *head, uint64_t client, const ProtobufCMessage *body);
/* Whether `deadline` has come. If not, the head will be ticked by then. */
bool head_due(struct head *head, msec_t deadline);

static inline bool rank_is_live(const struct rank *rank)
{
    return rank->state == RANK_STATUS__STATE__STARTING || rank->state == RANK_STATUS__STATE__RUNNING;
}
