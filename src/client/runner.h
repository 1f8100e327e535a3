/* Sees jobs through on behalf of a command: their streams, files, signals, messages and reports. */
#pragma once

#include "client/head_link.h"
#include "client/output_style.h"

struct runner;

/* All of it is borrowed until the job has finished. */
struct runner_job {
    JobSpec *spec; /* the runner fills in what it knows of the terminal */
    const struct output_style *style;
    const char *report; /* may be NULL */
    const char *prefix; /* for the messages about one job of a batch; else NULL */
    bool verbose;
    /* Called once, from the event loop. It may submit another job. */
    void (*finished)(void *ctx, const JobStatus *status);
    void *ctx;
};

struct runner_config {
    struct head_process_config own; /* the pool to start, if it has a spec */
    const char *pool_name;          /* else the pool to join */
    bool quiet;                     /* show no progress */
};

/* Takes charge of the process's signals. NULL on failure. */
struct runner *runner_new(const struct runner_config *config, struct error *err);
/* Closes a pool of its own, and waits until all is written. `status` is what the command will exit with;
 * after a Ctrl-C this may end the process. */
void runner_free(struct runner *runner, int status);
struct event_base *runner_loop(const struct runner *runner);
struct head_link *runner_head_link(const struct runner *runner);

/* False if the job's report or files are amiss; nothing has been started then. */
bool runner_check(const struct runner_job *job, struct error *err);
void runner_submit(struct runner *runner, const struct runner_job *job);
/* Runs the loop until every job has finished. */
void runner_wait(struct runner *runner);
/* Ends every job, now and to come, as that signal to the launcher would. */
void runner_stop(struct runner *runner, int signo);
/* The signal that has told the jobs to end, or 0. */
int runner_interrupt(const struct runner *runner);

void runner_say(struct runner *runner, const char *format, ...) PRINTF_LIKE(2);
/* As console_status(). */
void runner_status(struct runner *runner, const char *text);
