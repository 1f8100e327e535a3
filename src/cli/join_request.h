/* One attempt of a host to be let into a job: it connects to the head's join port, and waits there. */
#pragma once

#include "cli/join_key.h"
#include "lib/base/msec.h"
#include "lib/wire/msg.h"
#include "tree.pb-c.h"

struct join_request {
    Join *join; /* it lacks the addresses */
    const struct join_key *key;
    msec_t deadline;
    /* Hears why the host still waits, whenever the head says so. */
    void (*progress)(void *ctx, const char *text);
    void *ctx;
};

/* If it has neither `boot` nor `is_final`, the head was not reached, or has gone, and is worth another try.
 */
struct join_outcome {
    Boot *boot; /* for the host's node; the caller frees it */
    bool is_final;
    int status;       /* to exit with, if it is final */
    struct error why; /* there is no boot */
};

struct join_outcome join_request_run(const struct join_request *request);
