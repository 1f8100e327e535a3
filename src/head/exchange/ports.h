/* How Open MPI meets at a port. The rank that accepts publishes PORT:accept and waits for PORT:connect, and
 * the rank that connects does the reverse. Each name is read once. */
#pragma once

#include "head/exchange/state.h"

enum port_side {
    PORT_NONE, /* the key is not a port's */
    PORT_ACCEPT,
    PORT_CONNECT,
};

enum port_side port_side_of(const char *key);
/* The other side's key. The caller frees it. */
char *port_other_key(const char *key);
/* The rank that has opened the port, or NULL if its world is not known here. The caller frees it. */
Proc *port_owner(const struct exchange *exchange, const char *key);
