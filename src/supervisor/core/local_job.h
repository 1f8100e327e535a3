/* The life of one job's ranks on a host: their start, signals, streams and ends. No I/O and no clock. */
#pragma once

#include <sys/types.h>

#include "lib/base/msec.h"
#include "lib/wire/msg.h"
#include "supervisor/core/lines.h"

struct local_job;

/* A world's ranks on this host. */
struct local_launch {
    const Start *start;
    size_t count;
    const uint32_t *ranks; /* ascending */
};

/* None may call back into the state machine. Streams are numbered 1 and 2. */
struct local_job_ops {
    /* To the head: Started, Exit, Drained, Signalled, Interrupted, Output, InputCredit. */
    void (*send)(void *ctx, const ProtobufCMessage *body);
    /* Each rank is answered with local_job_rank_started() and local_job_rank_ended(), or with the latter
     * alone. */
    void (*launch)(void *ctx, const struct local_launch *launch);
    /* The world's ranks that have not started yet should not. They too get local_job_rank_ended(). */
    void (*cancel)(void *ctx, uint32_t world);
    void (*signal)(void *ctx, uint32_t world, uint32_t rank, int signo, bool stop);
    /* Whether a started rank has begun to end by itself. */
    bool (*is_ending)(void *ctx, uint32_t world, uint32_t rank);
    /* Whether to read a stream. At first none is read. */
    void (*watch)(void *ctx, uint32_t world, uint32_t rank, int stream, bool on);
    /* Whether a read would give something now. */
    bool (*has_output)(void *ctx, uint32_t world, uint32_t rank, int stream);
    /* Writes to the input rank and returns how much went, or -1 if it reads no more. After a short write
     * local_job_input_ready() must follow once there is room. A size of 0 closes the input. */
    ssize_t (*feed)(void *ctx, uint32_t world, uint32_t rank, const uint8_t *data, size_t size);
    /* How much of what was written still waits in the input rank's pipe, closed or not. Unless it is 0,
     * local_job_input_ready() must follow soon after the rank has read more. */
    size_t (*unread)(void *ctx, uint32_t world, uint32_t rank);
    /* The world is drained and forgotten: close the streams that are still open. */
    void (*release)(void *ctx, uint32_t world);
    /* Somebody has told this host's processes to end. Follows only from local_job_signalled(). */
    void (*quit)(void *ctx, int signo);
};

/* `in_allocation`: a batch system may signal the node, the supervisor and the ranks. */
struct local_job *local_job_new(uint32_t id, bool in_allocation, const struct local_job_ops *ops, void *ctx);
void local_job_free(struct local_job *local);

/* Takes Start, Signal, Credit and Input, and ignores the rest. Clean is for whoever owns the processes. */
void local_job_receive(struct local_job *local, const Msg *msg, msec_t now);
void local_job_tick(struct local_job *local, msec_t now);
/* May be earlier than needed. */
msec_t local_job_deadline(const struct local_job *local);

struct local_process {
    uint32_t pid;
    const char *cpus; /* for Started; may be NULL */
    bool terminal[2]; /* whether streams 1 and 2 are pseudo-terminals */
    bool at_home;     /* for Started */
};

void local_job_rank_started(struct local_job *local, uint32_t world, uint32_t rank,
                            const struct local_process *process, msec_t now);
/* It fills in `stopped`, and puts the standard error that it has seen before `last_errors`, which is
 * the end of what is still unread. A rank that never started has a `refusal`, unless it was cancelled. */
void local_job_rank_ended(struct local_job *local, const Exit *exit, msec_t now);
/* Whether ranks have left processes running. While they have, streams stay open for them, and the last world
 * is not drained. */
void local_job_set_leftovers(struct local_job *local, bool present, msec_t now);
/* Whether output waits for credit, so that its writer may be blocked. */
bool local_job_holds_output_back(const struct local_job *local);
/* Whether tutti keeps ranks stopped: for Ctrl-Z or the like, or for want of a lease. */
bool local_job_suspends_ranks(const struct local_job *local);
/* Whether there is a rank whose end the head has not been told yet. */
bool local_job_has_ranks(const struct local_job *local);
/* The end of a running rank's standard error. */
const char *local_job_errors(const struct local_job *local, uint32_t world, uint32_t rank);
/* Whether the rank has been sent a signal that was meant to end it. 0 if not, else the last such signal. */
int local_job_stop_signal(const struct local_job *local, uint32_t world, uint32_t rank);

/* How much to read from a stream. 0 while it is not watched. */
size_t local_job_output_room(const struct local_job *local, uint32_t world, uint32_t rank, int stream);
/* An empty read means the end of the stream. */
void local_job_output(struct local_job *local, uint32_t world, uint32_t rank, int stream,
                      struct stream_read read, msec_t now);
/* No credit can come any more: from now on output is read and dropped. */
void local_job_discard_output(struct local_job *local, msec_t now);
/* Sends a line in a rank's name. */
void local_job_log(struct local_job *local, uint32_t world, uint32_t rank, int stream, const char *text,
                   msec_t now);
void local_job_input_ready(struct local_job *local, uint32_t world);

/* A signal that did not come from tutti has reached the supervisor, or with `at_node` the node. */
void local_job_signalled(struct local_job *local, int signo, bool at_node, msec_t now);
