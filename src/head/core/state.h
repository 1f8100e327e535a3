/* What all parts of the head share. Private to this directory. Hosts, jobs, worlds and the rest are each
 * defined in the header of the file that owns them.
 *
 * Messages only change this state and touch the jobs concerned. Whatever follows from a change, and from
 * the passing of time, is decided afterwards in job_advance(). */
#pragma once

#include "head/core/head.h"
#include "lib/base/map.h"

struct attempt;
struct job;
struct joining;
struct pool_host;
struct spawn;
struct world;

struct head {
    struct head_config config;
    struct head_ops ops;
    void *ctx;
    msec_t now, wake; /* `wake` is the next deadline */
    msec_t awake;     /* no deadline counts before this */
    struct exchange *exchange;
    struct neighbours neighbours;
    struct joining *joining; /* NULL unless hosts come by themselves */

    VEC(struct pool_host) hosts; /* by node */
    struct idset usable;         /* up, and not draining */
    struct idset starting, draining;
    struct idset leaving;                /* of those that drain, the ones that have been told to go */
    struct map machines;                 /* under Slurm: the name that hosts call themselves -> those nodes */
    uint32_t hardware;                   /* as in Hello, of all hosts that have ever been up */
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

    struct map table_requests, gdb_sessions; /* by client */
    struct map batches;                      /* by client */
    struct map questions;
    uint64_t last_question;
};

void head_to_node(struct head *head, uint32_t node, const ProtobufCMessage *body);
/* Passes over nodes that are no longer there. */
void head_to_nodes(struct head *head, const struct idset *nodes, const ProtobufCMessage *body);
void head_to_client(struct head *head, uint64_t client, const ProtobufCMessage *body);
/* Whether `deadline` has come. If not, the head will be ticked by then. */
bool head_due(struct head *head, msec_t deadline);
