/* The recorder's process. It is to a detached job what `tutti run` is to an attached one: it starts the head
 * or joins the pool, submits the job and writes its report. Output goes to the job's log. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "detach.pb-c.h"
#include "lib/base/error.h"
#include "lib/base/msec.h"
#include "lib/wire/msg.h"

struct job_client;
struct peer_relay;

/* How the job gets connected to another launch; see cli/connect.h. */
struct recorder_connection {
    const char *target; /* NULL: it is not */
    struct peer_relay *(*begin)(struct job_client *client, const char *target, struct error *err);
    void (*end)(struct peer_relay *relay);
};

/* A batch, which the recorder runs in place of the job. */
struct recorder_batch {
    const char *title; /* stands for the job's command */
    /* Called first, while standard input is still the command's. */
    bool (*adopt)(void *ctx, struct error *err);
    /* False if it cannot run. `*id` is empty if the head has given it none. */
    bool (*begin)(void *ctx, struct job_client *client, const char **id);
    /* Runs what can run, and returns the end of the batch. */
    const JobStatus *(*run)(void *ctx);
    void *ctx;
};

struct recorder_config {
    struct recorder_connection connection;
    const struct recorder_batch *batch; /* or NULL */
    const DetachedJob *job;
    uint32_t voter; /* its host's place among the voters */
    uint32_t term;  /* above 1, it takes the job over from a head that is lost */
    /* Its parent is a standby, with which it dies, and the log is there already. Otherwise its parent is the
     * command, which it outlives. */
    bool through_standbys;
    msec_t lease; /* see StandbyMsg; MSEC_NEVER where no other head can take over */
};

/* Call it before the process has threads. `*fd` is a socket for a standby_link to the recorder. */
pid_t recorder_fork(const struct recorder_config *config, int *fd);
