/* torchrun's options as they were typed, or given in PET_* variables. */
#pragma once

#include "cli/options/request.h"

enum torchrun_option {
    TORCHRUN_NNODES,
    TORCHRUN_NPROC_PER_NODE,
    TORCHRUN_STANDALONE,
    TORCHRUN_RDZV_BACKEND,
    TORCHRUN_RDZV_ENDPOINT,
    TORCHRUN_RDZV_ID,
    TORCHRUN_RDZV_CONF,
    TORCHRUN_NODE_RANK,
    TORCHRUN_MASTER_ADDR,
    TORCHRUN_MASTER_PORT,
    TORCHRUN_LOCAL_ADDR,
    TORCHRUN_MAX_RESTARTS,
    TORCHRUN_SHUTDOWN_TIMEOUT,
    TORCHRUN_SIGNALS_TO_HANDLE,
    TORCHRUN_MODULE,
    TORCHRUN_NO_PYTHON,
    TORCHRUN_RUN_PATH,
    TORCHRUN_ROLE,
    TORCHRUN_NUMA_BINDING,
    TORCHRUN_VIRTUAL_LOCAL_RANK,
    TORCHRUN_LOG_DIR,
    TORCHRUN_REDIRECTS,
    TORCHRUN_TEE,
    TORCHRUN_LOCAL_RANKS_FILTER,
    TORCHRUN_MONITOR_INTERVAL,
    TORCHRUN_START_METHOD,
    TORCHRUN_EVENT_LOG_HANDLER,
    TORCHRUN_LOGS_SPECS,
    TORCHRUN_DUPLICATE_STDOUT_FILTERS,
    TORCHRUN_DUPLICATE_STDERR_FILTERS,
    TORCHRUN_HELP,
    TORCHRUN_OPTIONS,
};

struct torchrun_line {
    const char *values[TORCHRUN_OPTIONS]; /* borrowed; NULL: no value and no default, or a flag that is off */
    bool from_variable[TORCHRUN_OPTIONS];
    char *const *script;    /* and its arguments; ends with NULL */
    char *const *separator; /* a "--" right before or after the script, which is not the script's; or NULL */
};

/* Fills a zeroed line. Options of tutti's own that stand among torchrun's go straight to the request. */
bool torchrun_line_read(struct torchrun_line *line, struct request *request, char *const *args,
                        struct error *err);
/* Puts the option's name before the error, or the variable's if the value is from there. Returns false. */
bool torchrun_line_blame(const struct torchrun_line *line, enum torchrun_option option, struct error *err);
void torchrun_print_help(void);
