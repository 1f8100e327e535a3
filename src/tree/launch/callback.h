/* Takes the call of a daemon whose agent passes no standard input. The call (see caller.h) then stands in for
 * the agent's streams. docs/internals/protocol.md tells why nobody else can make it. */
#pragma once

#include <event2/event.h>

#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "tree.pb-c.h"

struct callback;

/* Called from the event loop. */
struct callback_ops {
    /* Takes a socket that leads to the daemon, which has its Boot. */
    void (*linked)(void *ctx, int fd);
    /* `status` is the daemon's, as wait(2) gives it, and `text` the end of its standard error. If `text` is
     * NULL, only the connection has ended. May free the callback. */
    void (*ended)(void *ctx, int status, const char *text);
};

/* Listens on a port of its own. Borrows `boot`. NULL on failure. */
struct callback *callback_new(struct event_base *loop, const Boot *boot, const struct callback_ops *ops,
                              void *ctx, struct error *err);
void callback_free(struct callback *callback);
/* For a daemon whose output is lost too: leaves a secret in private files, in the home directory and in the
 * working directory, until the call comes. */
void callback_leave_secret(struct callback *callback);
/* Takes the secret from a line of the daemon's output. False if it is no such line. */
bool callback_read_secret(struct callback *callback, const char *line);
/* What follows "tutti daemon" to make it call. None of it is secret. */
const struct strv *callback_arguments(const struct callback *callback);
