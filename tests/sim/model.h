/* One run: the scenario that its seed chose, and the truth that the real code is judged against. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/error.h"
#include "lib/wire/msg.h"
#include "network.h"
#include "tree/core/tree_head.h"

enum weather {
    WEATHER_CALM,
    WEATHER_ROUGH, /* only faults that must cost no host */
    WEATHER_STORM,
};

struct sim {
    struct agenda agenda;
    struct actor fate; /* brings the faults */
    struct network network;
    struct machine launch_machine;

    PoolSpec *pool;
    bool has_local_node, no_onward_ssh, audits;
    enum tree_head_starts starts;
    enum weather weather;
    uint32_t max_window; /* cuts Start.output_window down, so that little output fills it */
    uint32_t batch_ms;   /* if not 0, it replaces Start.batch_ms, so that small worlds have batches too */
    msec_t min_ssh_time, max_ssh_time;
    struct scale *scale; /* or NULL */

    struct launcher *launcher;
    VEC(struct host *) hosts; /* by node */
    VEC(struct program *) programs;
    VEC(struct job *) jobs;
    struct map worlds;   /* by id */
    struct map verdicts; /* of health checks, by host, job and try */
    VEC(struct cue *) cues;
    msec_t outage_left; /* what rough weather may still spend */
    msec_t calm_at;     /* when the last fault is over */
    bool anyone_may_be_lost;
    bool stopping, drained, launcher_killed, lost_supervisor;
    bool has_killed; /* after SIGKILL the head may give up on hosts by itself */
    uint32_t last_pid;
};

/* Messages that were sent and have not arrived. */
struct ledger {
    VEC(struct blob *) messages;
    size_t arrived;
};

struct host {
    HostSpec *spec;
    struct machine *machine;
    enum {
        SSH_WORKS,
        SSH_REFUSES,
        SSH_HANGS,
    } ssh;
    bool harmed;           /* enough to be lost */
    bool greeted;          /* the head has had its Hello */
    bool tcp_ok;           /* the head has heard that it can dial */
    bool given_up;         /* lost, failed or dismissed */
    bool failed;           /* lost or failed */
    struct daemon *daemon; /* of the latest attempt */
    struct ledger down;
    uint32_t running; /* ranks */
};

enum library {
    LIBRARY_NONE,
    LIBRARY_MPICH4,
    LIBRARY_MPICH5,
    LIBRARY_PMIX,
};

enum step {
    STEP_SLEEP,
    STEP_WRITE,
    STEP_READ,
    STEP_INIT,
    STEP_ASK_TOPOLOGY,
    STEP_PUT,
    STEP_BARRIER,
    STEP_SYNC, /* a barrier without values */
    STEP_GET,
    STEP_MEET_PEERS,
    STEP_SET_UP,
    STEP_COMPUTE,
    STEP_PUBLISH,
    STEP_LOOKUP,
    STEP_SPAWN,
    STEP_CONNECT_CHILDREN,
    STEP_CONNECT_PARENT,
    STEP_FINALIZE,
};

enum mishap_kind {
    MISHAP_EXIT,
    MISHAP_LEAVE, /* exits with 0 */
    MISHAP_CRASH,
    MISHAP_ABORT,
    MISHAP_REFUSAL,
    MISHAP_HANG,
};

struct mishap {
    enum mishap_kind kind;
    uint32_t rank;     /* modulo the size */
    size_t step;       /* it comes before this one */
    uint32_t attempts; /* it comes in so many */
};

/* What all ranks of a world do. Its number in `programs` is its name. */
struct program {
    enum library library;
    VEC(enum step) steps;
    VEC(struct mishap) mishaps;
    uint32_t child; /* the program that it spawns */
    uint32_t max_sleep, max_write, value_size;
};

struct job {
    struct sim *sim;
    uint64_t client;
    JobSpec *spec;
    uint32_t id; /* 0 until it is accepted */
    msec_t submitted;
    VEC(struct world *) worlds;

    uint32_t bytes_per_ms; /* of its reader */
    msec_t reading_until;
    uint64_t input_size, input_sent;
    uint32_t input_world;
    bool input_ended;
    uint32_t pieces_left;

    uint32_t event_try;                    /* of the last event */
    const struct host *failed_on, *blamed; /* the first cause's in this try; and in the last `blames` tries */
    uint32_t blames, quick_tries;
    msec_t try_started;
    bool met_sick_host, told_end;

    bool interrupted, pipe_closed, client_gone;
    bool ended, finished; /* it was recorded as ended; its client was told */
};

struct world {
    struct job *job;
    uint32_t id, ordinal, size, attempt;
    char *name;
    const struct program *program;
    struct rank *parent; /* or NULL */
    bool acknowledged;   /* it is not spawned, or its parent was told of success */
    bool drained;
    uint32_t window;
    uint64_t fence_limit;
    struct rank *ranks;
};

struct credit {
    struct credit *next;
    msec_t time;
    uint64_t position;
};

/* Positions in a stream, each at or behind the one before. */
struct pipe {
    struct rank *rank;
    struct credit *credits; /* promised, and not known to be given yet */
    uint32_t wanted, written, read, received, promised, credited;
    uint8_t number;
    bool watched, pumping, held_open;
};

struct rank {
    struct world *world;
    struct host *host;
    struct daemon *daemon; /* NULL until it is launched */
    uint32_t number;
    enum {
        RANK_UNBORN,
        RANK_ALIVE,
        RANK_DEAD,
    } life;
    bool cancelled, paused;
    bool orphaned; /* its supervisor has died */
    bool stuck;    /* in the kernel, where no signal reaches it */

    uint32_t step;
    enum {
        RANK_READY,
        RANK_WAITING,
        RANK_ANSWERED,
    } progress;
    uint32_t barriers;
    uint32_t request; /* the id of its last, through PMIx */
    char *answer;     /* PMI's */
    struct world *children;
    struct meeting *meeting;
    struct pipe pipes[2];
    uint32_t input_fed, input_read;
    bool succeeded; /* what it waited for */
    bool input_closed;

    bool active;
    uint32_t code, signal;
    int abort_code; /* 0: it did not abort */
    bool refused;
    bool stopped;   /* it was alive when it was told to stop */
    bool announced; /* as lost */
    bool followed;  /* it failed only because a collective did */
};

/* Whether the head may never learn how the rank has ended. */
static inline bool rank_is_out_of_reach(const struct rank *rank)
{
    return rank->orphaned || rank->host->given_up;
}

struct world *sim_world_named(const struct sim *sim, const char *name);
void sim_clear(struct sim *sim);

/* Keeps a reference. */
void ledger_sent(struct ledger *ledger, struct blob *message);
/* Checks that this is the oldest message on its way, and decodes it. */
Msg *ledger_arrived(struct ledger *ledger, const struct actor *receiver, const uint8_t *data, size_t size);
bool ledger_expects(const struct ledger *ledger, const uint8_t *data, size_t size);
bool ledger_is_settled(const struct ledger *ledger);
void ledger_clear(struct ledger *ledger);

/* The text of every stream: short lines, and one that is too long to hold. Gives at most `*size` bytes. */
const char *text_at(uint64_t position, size_t *size);
bool text_matches(uint64_t position, const uint8_t *data, size_t size);
