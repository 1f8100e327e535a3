/* Runs supervisor/core/lease.h on a timer of its own. Times are those of boot_clock_now(). */
#pragma once

#include "lib/os/loop.h"
#include "supervisor/core/lease.h"
#include "supervisor/leftovers.h"

struct host_lease;

/* `deliver` gets what host_lease_receive() does, now or later. */
struct host_lease *host_lease_new(struct event_base *loop, struct node *node, struct leftovers *leftovers,
                                  void (*deliver)(void *ctx, const Msg *msg), void *ctx);
void host_lease_free(struct host_lease *lease);
void host_lease_receive(struct host_lease *lease, const Msg *msg);
void host_lease_set(struct host_lease *lease, msec_t until);
