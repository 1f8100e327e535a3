/* The client's side of running jobs: submits them to a head, and until they end forwards their input, output,
 * files and signals. It writes each job's report. */
#pragma once

#include "client/head_link.h"
#include "client/output_sink.h"
#include "client/output_style.h"

struct job_client;

/* All of it is borrowed until the job has finished. */
struct client_job {
    JobSpec *spec; /* the client fills in what it knows of the terminal */
    const struct output_style *style;
    const char *report; /* may be NULL */
    const char *prefix; /* for the messages about one job of a batch; else NULL */
    bool verbose;
    Resume *resume; /* as in Submit */
    /* Called once, from the event loop. It may submit another job. */
    void (*finished)(void *ctx, const JobStatus *status);
    void *ctx;
};

struct job_client_config {
    struct head_process_config own; /* the pool to start, if it has a spec */
    const char *pool_name;          /* else the pool to join */
    const int *node;                /* or, on a host that has joined a job, the socket to its node */
    bool quiet;                     /* show no progress */
    head_link_receive_fn *observe;  /* sees each of the head's messages first; may be NULL */
    void *observer;

    /* For the recorder of a detached job; else NULL. All are borrowed. */
    struct event_base *loop;
    const struct output_log *log;
};

/* Takes charge of the process's signals. NULL on failure. */
struct job_client *job_client_new(const struct job_client_config *config, struct error *err);
/* Closes a pool of its own, and waits until all is written. `status` is what the command will exit with;
 * after a Ctrl-C this may end the process. */
void job_client_free(struct job_client *client, int status);
struct event_base *job_client_loop(const struct job_client *client);
struct head_link *job_client_head_link(const struct job_client *client);
/* False on a host that has joined, whose client only follows the job. */
bool job_client_owns_job(const struct job_client *client);
/* Says where the head's ConnectMsg messages go; nowhere if it is zeroed. */
void job_client_set_peer(struct job_client *client, struct sink peer);

/* False if the job's report or files are amiss; nothing has been started then. */
bool job_client_check(const struct client_job *config, struct error *err);
void job_client_submit(struct job_client *client, const struct client_job *config);
/* Runs the loop until every job has finished. */
void job_client_wait(struct job_client *client);
/* Ends every job, now and to come, as that signal to the launcher would. */
void job_client_stop(struct job_client *client, int signo);
/* How many jobs have started and not finished. */
size_t job_client_running(const struct job_client *client);
/* The signal that has told the jobs to end, or 0. */
int job_client_interrupt(const struct job_client *client);
/* Whether that signal has come to a batch from `tutti kill`. */
bool job_client_was_killed(const struct job_client *client);

void job_client_say(struct job_client *client, const char *format, ...) PRINTF_LIKE(2);
/* As job_output_status(). */
void job_client_status(struct job_client *client, const char *text);
