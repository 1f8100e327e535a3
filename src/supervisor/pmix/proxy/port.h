/* Loopback TCP, the only transport that libpmix has, closed to other users. The kernel says whose a
 * connection is, so it does not matter which user a rank in a container takes itself for. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/* Listens on a free port, which it stores. -1 on failure. */
int port_listen(in_port_t *port);
/* A non-blocking connection from this user, or -1 with errno EAGAIN. */
int port_accept(int listener);
/* The same for a port whose clients know no secret: it also refuses those whose user the kernel cannot tell.
 */
int port_accept_proven(int listener);
/* For a process whose clients know no secret. Call it before there are threads. */
void port_refuse_unknown_users(void);
/* A non-blocking connection, or -1. */
int port_connect(in_port_t port);
