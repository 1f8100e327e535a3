/* A command line while it is being read. For the files that turn it into a struct command. */
#pragma once

#include "cli/options/compat/dialect.h"
#include "lib/base/map.h"
#include "lib/base/vec.h"
#include "lib/placement/policy.h"

/* The places where an option may stand: one for each verb, and the lines of a batch file. */
#define USE_OF(verb) (1U << (verb))
#define USE_LINE USE_OF(VERB_DAEMON + 1)

/* What to do in place of a verb. */
enum request_action {
    ACTION_NONE,
    ACTION_HELP,
    ACTION_HELP_ALL,
    ACTION_MANUAL,
    ACTION_VERSION,
    ACTION_HAND_OVER,
};

/* An option that places one program's ranks, as it was typed. */
struct own_option {
    const struct option *option;
    char *value;
};

/* The options and program between two colons. */
struct segment {
    App *app;
    struct strv host_lists, host_files;
    size_t lists_counted; /* how many of `host_lists` came before the last -n */
    bool bare_env;        /* it inherits only `kept` */
    struct strv kept;
    VEC(struct own_option) own;  /* until they are resolved, `app->placement` holds only what these say */
    bool srun_counts;            /* it has --ntasks or --ntasks-per-node */
    uint32_t dash_c, dash_big_n; /* the values of -c and -N, which srun reads in another way; 0: not given */
};

struct request {
    struct persona persona;
    unsigned use;
    bool verb_named;
    enum request_action action;
    struct command *command;
    PoolSpec *pool;
    VEC(struct segment) segments; /* the last is being read */
    struct map given;             /* the value that each option was last given, by its address */
    const char *daemon_option;    /* the names of one that was typed and is about starting daemons */
    bool after_colon;             /* an option for the whole job is being read after the first program */
    bool in_app_file;
    struct strv warnings;

    struct strv env;     /* the launcher's; its strings are borrowed, so only the functions below change it */
    struct strv env_set; /* what options set for all ranks */
    bool bare_env;
    struct strv kept;
    struct strv parameters; /* the launcher's MCA parameters that were typed, as KEY=VALUE */
    struct strv tune_files;
    char *app_file, *prefix;
    char *pool_uri;
    uint32_t pool_retries, pool_retry_seconds;

    char *default_hostfile, *default_slots, *rankmap;
    uint32_t most_hosts; /* 0: all */
    int host_order;      /* by slots: 1 ascending, -1 descending, 0 as listed */
    struct map_extras extras;
    uint32_t cpus_per_task; /* that the allocation grants */
    bool launcher_chosen;
    unsigned ignored_launchers, ignored_allocations; /* each has the bit 1 << Launcher */
    char *ssh_agent, *ssh_args, *slurm_args, *launcher_exec, *launcher_args;

    const char *x_option; /* for ssh, or NULL */

    bool tag, timestamp;
};

/* Starts a request for `command`, which it fills with the defaults, or with those of `batch`. */
void request_init(struct request *request, struct command *command, const struct command *batch);
void request_clear(struct request *request);
void request_add_segment(struct request *request);
struct segment *request_segment(const struct request *request);
void request_warn(struct request *request, const char *format, ...) PRINTF_LIKE(2);
/* Borrows the entries as the launcher's environment. */
void request_inherit_env(struct request *request, char *const *entries, size_t count);
/* Keeps the entry of `env` at `index` from the ranks. Later entries move up. */
void request_drop_env(struct request *request, size_t index);
/* NULL if the launcher's environment lacks it, or it is empty. */
const char *request_variable(const struct request *request, const char *name);
/* The same, as all ranks will get it so far. */
const char *request_rank_variable(const struct request *request, const char *name);
/* Sets NAME=VALUE, or removes NAME: for the whole job in the first segment, and in a later one for that one.
 */
void request_export(struct request *request, const char *entry);
/* Gives the strings of `list` to a repeated field that is empty. */
void request_move(struct strv *list, char ***field, size_t *count);
