/* A command line, once it is understood. Nothing past this knows of dialects. */
#pragma once

#include "client/output_style.h"
#include "lib/base/error.h"
#include "lib/base/msec.h"
#include "lib/base/strv.h"
#include "lib/wire/msg.h"

enum verb {
    VERB_RUN,
    VERB_MAP,
    VERB_DOCTOR,
    VERB_PS,
    VERB_ATTACH,
    VERB_LOGS,
    VERB_WAIT,
    VERB_KILL,
    VERB_RESTART,
    VERB_GDB,
    VERB_POOL_START,
    VERB_POOL_STOP,
    VERB_POOL_STATUS,
    VERB_POOL_ADD,
    VERB_POOL_DRAIN,
    VERB_BATCH,
    VERB_DAEMON,
};

struct command {
    enum verb verb;
    /* For run, map and doctor, whole but for the terminal fields. For batch, without apps.
     * The strings of its `env` are borrowed from the invocation, so that no line of a batch copies them. */
    JobSpec *job;
    /* For a command that starts daemons, and the hosts of `pool add` and `pool drain`. Else NULL. */
    PoolSpec *pool;
    char *pool_name;       /* --pool, or the operand of `tutti pool` */
    char *connect_to;      /* a job's id or name */
    char *target;          /* the operand JOB; FILE of batch */
    struct strv gdb_words; /* of gdb: RANK, and the arguments for gdb itself */
    char *array, *results;
    struct strv array_words; /* what each task of the array runs */
    uint32_t task_ranks;     /* the batch's -n; 0: not given */
    struct output_style output;
    char *report, *log;
    char *log_dir; /* of a detached job; NULL: the usual one */
    uint32_t rank; /* of logs; ID_NONE: all */
    bool detach, follow;
    char *report_uri; /* a file, or "-", that gets the line tutti://NAME */
    char *report_pid; /* the same for the process id */
    bool own_session, print_exit_codes;
    msec_t timeout; /* of wait; 0: none */
    int signal;     /* of kill; 0: stop the job */
    bool verbose, quiet, all, json, stacks, next, resume, show_map;
    bool foreground; /* prte: the pool stays in the foreground, and prints "DVM ready" */
};

/* Reads one line of a batch file: run options, then a command. `batch` supplies the defaults. False on
 * failure; true with `out->job` NULL for a blank line or a comment. */
bool command_parse_batch_line(const struct command *batch, const char *line, struct command *out,
                              struct error *err);
/* The same before any line runs: prints its warnings, and prepares no advice for a failed start. */
bool command_check_batch_line(const struct command *batch, const char *line, struct command *out,
                              struct error *err);
void command_clear(struct command *command);
