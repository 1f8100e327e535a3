/* The life of one host's ranks: their start, signals, streams and ends. No I/O and no clock. */
#pragma once

#include <sys/types.h>

#include "lib/base/msec.h"
#include "lib/wire/msg.h"

struct node;

/* A world's ranks on this node. */
struct node_launch {
    const Start *start;
    size_t count;
    const uint32_t *ranks; /* ascending */
};

/* None may call back into the node. Streams are numbered 1 and 2. */
struct node_ops {
    /* To the head: Started, Exit, Drained, Signalled, Interrupted, Output, InputCredit. */
    void (*send)(void *ctx, const ProtobufCMessage *body);
    /* Each rank is answered with node_rank_started() and node_rank_ended(), or with the latter alone. */
    void (*launch)(void *ctx, const struct node_launch *launch);
    /* The world's ranks that have not started yet should not. They too get node_rank_ended(). */
    void (*cancel)(void *ctx, uint32_t world);
    void (*signal)(void *ctx, uint32_t world, uint32_t rank, int signo, bool stop);
    /* Whether a started rank has begun to end by itself. */
    bool (*is_ending)(void *ctx, uint32_t world, uint32_t rank);
    /* Whether to read a stream. At first none is read. */
    void (*watch)(void *ctx, uint32_t world, uint32_t rank, int stream, bool on);
    /* Whether a read would give something now. */
    bool (*has_output)(void *ctx, uint32_t world, uint32_t rank, int stream);
    /* Writes to the input rank and returns how much went, or -1 if it reads no more. After a short write
     * node_input_ready() must follow once there is room. A size of 0 closes the input. */
    ssize_t (*feed)(void *ctx, uint32_t world, uint32_t rank, const uint8_t *data, size_t size);
    /* How much of what was written still waits in the input rank's pipe, closed or not. Unless it is 0,
     * node_input_ready() must follow soon after the rank has read more. */
    size_t (*unread)(void *ctx, uint32_t world, uint32_t rank);
    /* The world is drained and the node has forgotten it: close the streams that are still open. */
    void (*release)(void *ctx, uint32_t world);
    /* Somebody has told this node to end. Follows only from node_signalled(). */
    void (*quit)(void *ctx, int signo);
};

/* `in_allocation`: a batch system may signal the node, its keeper and its ranks. */
struct node *node_new(uint32_t id, bool in_allocation, const struct node_ops *ops, void *ctx);
void node_free(struct node *node);

/* Takes Start, Signal, Credit and Input, and ignores the rest. Clean is for whoever owns the processes. */
void node_receive(struct node *node, const Msg *msg, msec_t now);
void node_tick(struct node *node, msec_t now);
/* May be earlier than needed. */
msec_t node_deadline(const struct node *node);

struct node_process {
    uint32_t pid;
    const char *cpus; /* for Started; may be NULL */
    bool terminal[2]; /* whether streams 1 and 2 are pseudo-terminals */
};

void node_rank_started(struct node *node, uint32_t world, uint32_t rank, const struct node_process *process,
                       msec_t now);
/* The node fills in `stopped`, and puts the standard error that it has seen before `last_errors`, which is
 * the end of what is still unread. A rank that never started has a `refusal`, unless it was cancelled. */
void node_rank_ended(struct node *node, const Exit *exit, msec_t now);
/* Whether ranks have left processes running. While they have, streams stay open for them, and the last world
 * is not drained. */
void node_set_leftovers(struct node *node, bool present, msec_t now);
/* Whether output waits for credit, so that its writer may be blocked. */
bool node_holds_output_back(const struct node *node);
/* Whether the rank has been sent a signal that was meant to end it. 0 if not, else the last such signal. */
int node_stop_signal(const struct node *node, uint32_t world, uint32_t rank);

/* How much to read from a stream. 0 while it is not watched. */
size_t node_output_room(const struct node *node, uint32_t world, uint32_t rank, int stream);
/* What one read gave; nothing means the end of the stream. `emptied`: the read found no more. */
void node_output(struct node *node, uint32_t world, uint32_t rank, int stream, const char *data, size_t size,
                 bool emptied, msec_t now);
/* No credit can come any more: from now on output is read and dropped. */
void node_discard_output(struct node *node, msec_t now);
/* Sends a line in a rank's name. */
void node_log(struct node *node, uint32_t world, uint32_t rank, int stream, const char *text, msec_t now);
void node_input_ready(struct node *node, uint32_t world);

/* A signal that did not come from tutti has reached the node's process, or its keeper's. */
void node_signalled(struct node *node, int signo, bool at_keeper, msec_t now);
