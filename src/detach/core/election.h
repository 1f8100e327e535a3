/* Decides which host of a detached job runs its head. No I/O and no clock.
 *
 * A voter that grants a claim promises to grant nobody else's for a while. The claimant leads for as long as
 * a majority's promises hold, counted from when it asked, and keeps renewing them. Two majorities share a
 * voter, so no two lead at once, however messages are lost or delayed. A leader whose lease has run out has
 * lost its term for good: its head must be dead by then.
 *
 * Voters that are lost are not replaced. Once so many are silent that nobody could take over anyway, the
 * leader asks the rest for lasting promises, so that losing those too does not end the job. It gives them
 * back if enough voters return.
 *
 * The next leader waits for one host time-out before it starts a head. By then the leases that the last head
 * gave to its nodes have run out (tree/core/lease.h), so no two tries overlap either.
 *
 * Times must go on while the host is frozen. */
#pragma once

#include <stdbool.h>

#include "detach.pb-c.h"
#include "lib/base/msec.h"

enum {
    ELECTION_MAX_VOTERS = 7
};

struct election;

struct election_config {
    uint32_t self, voters; /* voter 0 claims the first term at once */
    msec_t host_timeout;
    /* May lose the vote, and must not call back. */
    void (*send)(void *ctx, uint32_t to, const Vote *vote);
    void *ctx;
};

struct election *election_new(const struct election_config *config, msec_t now);
void election_free(struct election *election);
void election_receive(struct election *election, const Vote *vote, msec_t now);
void election_tick(struct election *election, msec_t now);
msec_t election_deadline(const struct election *election);
/* This voter's head has died. */
void election_resign(struct election *election, msec_t now);

/* The term in which this voter is to run a head now, or 0. Terms count from 1, and a later one is higher. */
uint32_t election_term(const struct election *election, msec_t now);
/* When that head must be dead, unless this time moves on. */
msec_t election_lease(const struct election *election);
/* When a leader was last known to be there. */
msec_t election_last_led(const struct election *election);
/* The time between a leader's renewals. */
msec_t election_interval(msec_t host_timeout);
