/* torchrun's dialect: turns its command line into a request. */
#pragma once

#include "cli/options/compat/torchrun_line.h"

/* Reads all arguments, and resolves the request unless they ask for an action. */
bool torchrun_parse(struct request *request, char *const *args, struct error *err);

/* The rest is shared by the dialect's files. */

/* Gives tutti's option `name` this value, unless the user has typed that option too. */
bool torchrun_imply(struct request *request, const char *name, const char *value, struct error *err);
/* The options about several hosts, in torchrun_rendezvous.c. `run_id` gets NULL if the user's is not used. */
bool torchrun_rendezvous(const struct torchrun_line *line, struct request *request, const char **run_id,
                         struct error *err);
/* The options about output, in torchrun_logs.c, for a request that is resolved. It may make a directory. */
bool torchrun_logs(const struct torchrun_line *line, struct request *request, const char *run_id,
                   struct error *err);
