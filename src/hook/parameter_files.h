/* Reads the parameter files of the Open MPI or UCX that this process has loaded. `code` is an address in that
 * library. Each function returns false if it cannot tell which files count, or what they say. */
#pragma once

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Gets a setting under the name of its variable. A later one overrides an earlier one; if it is `fixed`, no
 * variable can override it. */
typedef void setting_fn(void *ctx, const char *variable, const char *value, bool fixed);

/* Not for two threads at once, as Open MPI's own registry of parameters is not. */
bool parameter_files_of_open_mpi(const void *code, setting_fn *take, void *ctx);
/* Gives every value as "", and also the settings of sections that are meant for other processors. */
bool parameter_files_of_ucx(const void *code, setting_fn *take, void *ctx);

#pragma GCC visibility pop
