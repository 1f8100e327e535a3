/* The daemon's end of a call (see callback.h): fetches the Boot over TLS, runs the daemon in a child, and
 * passes its frames on, and at last how it has ended. */
#pragma once

#include "lib/base/error.h"
#include "tree.pb-c.h"

enum {
    CALLER_TIMEOUT_MS = 10000 /* for the call to get through */
};

/* `arguments` are as callback_arguments() gives them. `run` takes the Boot (NULL if it is malformed) and the
 * daemon's first link, and returns its exit status. Returns once the daemon has ended; false if it has not
 * begun. */
bool caller_run(char *const *arguments, int (*run)(Boot *boot, int fd), struct error *err);
