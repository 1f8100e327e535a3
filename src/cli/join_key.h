/* The key that a host must hold to join a job. */
#pragma once

#include "lib/link/tls.h"

struct join_key {
    uint8_t bytes[TLS_KEY_SIZE];
    char *source; /* in words; the caller frees it */
};

/* Takes it from `file` unless that is empty, else from $TUTTI_KEY, else from a file in the user's home, which
 * is made if there is none. Removes the variable from this process. */
bool join_key_find(const char *file, struct join_key *key, struct error *err);
