/* Reads the parameter files of a library that this process has loaded, from the path `library`. Each function
 * returns false if it cannot tell which files count, or what they say. */
#pragma once

#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Gets a setting under the name of its variable. A later one overrides an earlier one, unless that is
 * `fixed`: then the variable must be left alone. */
typedef void setting_fn(void *ctx, const char *variable, const char *value, bool fixed);

/* Not for two threads at once, as Open MPI's own registry of parameters is not. */
bool parameter_files_of_open_mpi(const char *library, setting_fn *take, void *ctx);
/* These two give every setting as fixed, also those that the library would pass over. */
bool parameter_files_of_libfabric(const char *library, setting_fn *take, void *ctx);
bool parameter_files_of_ucx(const char *library, setting_fn *take, void *ctx);

#pragma GCC visibility pop
