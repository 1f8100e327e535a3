/* Runs supervisor/core/lease.h on a timer of its own. Times are those of boot_clock_now(). */
#pragma once

#include "lib/os/loop.h"
#include "supervisor/core/lease.h"
#include "supervisor/leftovers.h"

struct supervised_lease;

/* `deliver` gets what supervisor_lease_receive() does, now or later. */
struct supervised_lease *supervisor_lease_new(struct event_base *loop, struct local_job *local,
                                              struct leftovers *leftovers,
                                              void (*deliver)(void *ctx, const Msg *msg), void *ctx);
void supervisor_lease_free(struct supervised_lease *lease);
void supervisor_lease_receive(struct supervised_lease *lease, const Msg *msg);
void supervisor_lease_set(struct supervised_lease *lease, msec_t until);
