/* What the files of the node's state machine share. */
#pragma once

#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "supervisor/core/lines.h"
#include "supervisor/core/local_job.h"
#include "supervisor/core/signal_dedup.h"

struct node_stream {
    struct lines lines;
    struct buf early_log; /* logged before Started */
    bool open, watched;
    uint64_t unpaid; /* bytes that await Credit */
    msec_t watched_since;
    msec_t linger;     /* after the world's last exit: watched time left, counted from `watched_since` */
    uint64_t lingered; /* bytes since that exit */
};

enum node_rank_state {
    NODE_RANK_STARTING,
    NODE_RANK_RUNNING,
    NODE_RANK_ENDED,
};

struct node_rank {
    uint32_t id, pid;
    enum node_rank_state state;
    int stop_signal;
    bool stopped;
    bool suspended; /* by a signal that was passed on to it, such as Ctrl-Z's */
    int owed_stop;  /* a signal to end it, which waits for the lease */
    char *cpus;
    Exit *exit; /* until it is sent */
    msec_t exit_due;
    struct buf errors; /* the end of its standard error */
    struct node_stream streams[2];
};

struct node_input {
    struct buf waiting;     /* for room in the rank's pipe */
    uint64_t written, read; /* into that pipe, and out of it as last reported */
    bool ended, closed;     /* no more Input is taken; the pipe has had all of it */
};

struct node_world {
    struct node *node;
    uint32_t id, job, window;
    size_t count, starting, unreported, open_streams;
    struct node_rank *ranks; /* ascending */
    bool announced;          /* Started is sent */
    bool report_bindings;
    bool leased;       /* its job can restart */
    int pause_signal;  /* for ranks that start while the others are paused */
    msec_t last_exit;  /* MSEC_NEVER until then */
    uint32_t fed_rank; /* ID_NONE: no rank takes Input */
    struct node_input input;
};

struct node {
    uint32_t id;
    bool in_allocation, discarding, has_leftovers;
    bool lapsed; /* its lease, so that the ranks of leased worlds are paused */
    const struct node_ops *ops;
    void *ctx;
    struct map worlds;
    struct outside outside;
    msec_t deadline;
};

/* node.c */
/* NULL if the world is drained or the rank is not here. `*world` is set too. */
struct node_rank *node_find(const struct node *node, uint32_t world_id, uint32_t rank,
                            struct node_world **world);
void node_wake_at(struct node *node, msec_t when);
/* Sends what is due. May free the world. */
void node_settle(struct node_world *world, msec_t now);

/* output.c */
void node_open_streams(struct node_world *world, struct node_rank *rank, const bool terminal[2]);
void node_watch_streams(struct node_world *world, msec_t now);
/* Starts, or shortens, the wait for output after the last exit. */
void node_linger(struct node_world *world, bool briefly, msec_t now);
void node_tick_streams(struct node_world *world, msec_t now);
void node_take_credit(struct node *node, const Credit *credit, msec_t now);
/* Adds to the rank's `errors`, and drops what is too old. */
void node_keep_errors(struct node_rank *rank, const void *data, size_t size);
ProtobufCBinaryData node_last_errors(const struct node_rank *rank);

/* input.c */
void node_invite_input(struct node_world *world);
void node_take_input(struct node *node, const Input *input);
/* Reports the final count of what was read. */
void node_finish_input(struct node_world *world);

/* signals.c */
void node_take_signal(struct node *node, const Signal *signal, msec_t now);
/* Pauses the ranks that need a lease, and keeps them so. Returns whether there is any. */
bool node_pause_leased(struct node *node);
/* Undoes that, but not a pause that someone asked for. */
void node_continue_leased(struct node *node);
/* Gives a rank that has just started what it missed. */
void node_catch_up(struct node_world *world, struct node_rank *rank);
/* How long an Exit should wait for the news of a batch system's signal that may have caused it. */
msec_t node_exit_delay(const struct node *node, const Exit *exit);
void node_tick_signals(struct node *node, msec_t now);
