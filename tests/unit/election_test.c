/* Simulates a detached job's voters, heads and tries under crashes, freezes, partitions, lost and late votes,
 * and clocks that drift. Each seed is one job. ELECTION_SEEDS sets their number, and ELECTION_SEED runs one
 * alone. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "detach/core/election.h"
#include "lib/base/vec.h"
#include "tree/core/timeouts.h"

enum {
    TIMEOUT_MS = 1000,
    FAULT_TIME_MS = 5 * TIMEOUT_MS,
    RECOVERY_MS = 8 * TIMEOUT_MS,
    MAX_DRIFT_PPM = 5000,
    KILL_MS = 10, /* from the end of a lease to the death of its head */
    DEFAULT_SEEDS = 100000,
};

struct voter {
    struct cluster *cluster;
    struct election *election;
    msec_t clock_start, drift_ppm;
    msec_t tick_at, frozen_until;
    unsigned side; /* of a partition */
    bool crashed;
    bool asked_lasting; /* it may hold promises that never run out */
    uint32_t term;      /* of its head; 0: none */
    msec_t head_dies;   /* in true time, unless its lease moves on */
};

struct flying_vote {
    msec_t arrives;
    uint32_t to;
    Vote vote;
};

struct cluster {
    uint64_t seed, random;
    msec_t now;
    uint32_t count;
    struct voter voters[ELECTION_MAX_VOTERS];
    VEC(struct flying_vote) votes;
    unsigned loss_percent;
    msec_t longest_delay;
    uint32_t last_term;
    unsigned heads;
    msec_t tries_end; /* until when the ranks of dead heads may still run */
};

static uint64_t roll(struct cluster *cluster, uint64_t below)
{
    uint64_t bits = cluster->random += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (bits ^ bits >> 31) % below;
}

static void expect(const struct cluster *cluster, bool holds, const char *what)
{
    if (!holds)
        fail_msg("seed %llu at %lld ms: %s", (unsigned long long)cluster->seed, (long long)cluster->now,
                 what);
}

static msec_t clock_of(const struct voter *voter)
{
    return voter->clock_start + voter->cluster->now * (1000000 + voter->drift_ppm) / 1000000;
}

static msec_t true_time(const struct voter *voter, msec_t own)
{
    return (own - voter->clock_start) * 1000000 / (1000000 + voter->drift_ppm) + 1;
}

static void send_vote(void *ctx, uint32_t to, const Vote *vote)
{
    struct voter *voter = ctx;
    struct cluster *cluster = voter->cluster;

    voter->asked_lasting |= vote->lasting && vote->kind == VOTE__KIND__RENEW;
    if (voter->side == cluster->voters[to].side && roll(cluster, 100) >= cluster->loss_percent)
        VEC_PUSH(&cluster->votes,
                 (struct flying_vote){cluster->now + 1 + (msec_t)roll(cluster, cluster->longest_delay), to,
                                      *vote});
}

/* The head may have renewed its nodes' leases in its last moment. */
static void bury_head(struct voter *voter, msec_t died)
{
    struct cluster *cluster = voter->cluster;
    msec_t lease = tree_timeouts_new(TIMEOUT_MS, 0).lease * 1000000 / (1000000 - MAX_DRIFT_PPM);

    if (voter->term)
        cluster->tries_end = msec_max(cluster->tries_end, died + lease);
    voter->term = 0;
}

static void bury_expired_heads(struct cluster *cluster)
{
    for (struct voter *voter = cluster->voters; voter < cluster->voters + cluster->count; voter++)
        if (voter->term && cluster->now >= voter->head_dies)
            bury_head(voter, voter->head_dies);
}

/* What detach/leadership.c does after each call into the election. */
static void follow(struct voter *voter)
{
    struct cluster *cluster = voter->cluster;
    uint32_t term = election_term(voter->election, clock_of(voter));

    bury_expired_heads(cluster);
    if (term && !voter->term) {
        for (uint32_t i = 0; i < cluster->count; i++)
            expect(cluster, !cluster->voters[i].term, "two heads run at once");
        expect(cluster, cluster->now >= cluster->tries_end,
               "a head starts while an earlier try may still run");
        expect(cluster, term > cluster->last_term, "a term is not higher than the last");
        cluster->last_term = voter->term = term;
        cluster->heads++;
    }
    if (term && term == voter->term)
        voter->head_dies = true_time(voter, election_lease(voter->election)) + KILL_MS;
    msec_t deadline = election_deadline(voter->election);
    voter->tick_at =
        deadline == MSEC_NEVER ? MSEC_NEVER : msec_max(true_time(voter, deadline), cluster->now + 1);
}

static void deliver_due(struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->votes.count;) {
        struct flying_vote flying = cluster->votes.items[i];
        struct voter *to = &cluster->voters[flying.to];

        if (flying.arrives > cluster->now || to->frozen_until > cluster->now) {
            cluster->votes.items[i++].arrives = msec_max(flying.arrives, to->frozen_until);
            continue;
        }
        cluster->votes.items[i] = cluster->votes.items[--cluster->votes.count];
        if (!to->crashed) {
            election_receive(to->election, &flying.vote, clock_of(to));
            follow(to);
        }
    }
}

static void run_until(struct cluster *cluster, msec_t end)
{
    while (cluster->now < end) {
        msec_t next = end;

        deliver_due(cluster);
        for (struct voter *voter = cluster->voters; voter < cluster->voters + cluster->count; voter++) {
            if (voter->crashed)
                continue;
            if (cluster->now >= msec_max(voter->tick_at, voter->frozen_until)) {
                election_tick(voter->election, clock_of(voter));
                follow(voter);
            }
            next = msec_min(next, msec_max(voter->tick_at, voter->frozen_until));
        }
        VEC_EACH (flying, &cluster->votes)
            next = msec_min(next, flying->arrives);
        cluster->now = msec_max(next, cluster->now + 1);
    }
    bury_expired_heads(cluster);
}

static struct voter *find_head(struct cluster *cluster)
{
    for (struct voter *voter = cluster->voters; voter < cluster->voters + cluster->count; voter++)
        if (voter->term)
            return voter;
    return NULL;
}

static void calm(struct cluster *cluster)
{
    cluster->loss_percent = 0;
    cluster->longest_delay = 5;
    for (uint32_t i = 0; i < cluster->count; i++)
        cluster->voters[i].side = 0;
}

static void start(struct cluster *cluster, uint64_t seed)
{
    *cluster = (struct cluster){.seed = seed, .random = seed};
    cluster->count = roll(cluster, 2) ? 3 : 3 + roll(cluster, ELECTION_MAX_VOTERS - 2);
    calm(cluster);
    for (uint32_t i = 0; i < cluster->count; i++) {
        struct voter *voter = &cluster->voters[i];

        *voter = (struct voter){.cluster = cluster,
                                .clock_start = 1 + (msec_t)roll(cluster, 1000000),
                                .drift_ppm = (msec_t)roll(cluster, 2 * MAX_DRIFT_PPM + 1) - MAX_DRIFT_PPM};
        voter->election = election_new(
            &(struct election_config){i, cluster->count, TIMEOUT_MS, send_vote, voter}, clock_of(voter));
    }
}

static void finish(struct cluster *cluster)
{
    for (uint32_t i = 0; i < cluster->count; i++)
        election_free(cluster->voters[i].election);
    VEC_CLEAR(&cluster->votes);
}

static void crash(struct voter *voter)
{
    voter->crashed = true;
    bury_head(voter, voter->cluster->now);
}

static void strike(struct cluster *cluster)
{
    struct voter *head = find_head(cluster);
    struct voter *victim = head && roll(cluster, 2) ? head : &cluster->voters[roll(cluster, cluster->count)];

    switch (roll(cluster, 8)) {
    case 0:
        crash(victim);
        break;
    case 1:
        victim->frozen_until = cluster->now + (msec_t)roll(cluster, 3 * TIMEOUT_MS);
        break;
    case 2:
        victim->side = 1 + roll(cluster, 2);
        break;
    case 3:
        for (uint32_t i = 0; i < cluster->count; i++)
            cluster->voters[i].side = roll(cluster, 2);
        break;
    case 4:
        cluster->loss_percent = roll(cluster, 90);
        cluster->longest_delay = 1 + (msec_t)roll(cluster, 2 * TIMEOUT_MS);
        break;
    case 5: /* only the head's process dies */
        if (victim->term && cluster->now >= victim->frozen_until) {
            bury_head(victim, cluster->now);
            election_resign(victim->election, clock_of(victim));
            follow(victim);
        }
        break;
    default:
        calm(cluster);
    }
}

static void each_seed(void (*scenario)(struct cluster *cluster), uint64_t divisor)
{
    const char *one = getenv("ELECTION_SEED"), *many = getenv("ELECTION_SEEDS");
    uint64_t first = one ? strtoull(one, NULL, 10) : 0;
    uint64_t count = one ? 1 : (many ? strtoull(many, NULL, 10) : DEFAULT_SEEDS) / divisor;
    struct cluster cluster;

    for (uint64_t seed = first; seed < first + count; seed++) {
        start(&cluster, seed);
        scenario(&cluster);
        finish(&cluster);
    }
}

static void suffer_anything(struct cluster *cluster)
{
    uint32_t alive = 0;
    bool promised[2] = {false, false}; /* for good, to a voter that lives; to one that has crashed */

    while (cluster->now < FAULT_TIME_MS) {
        run_until(cluster, cluster->now + (msec_t)roll(cluster, 3 * TIMEOUT_MS / 2));
        strike(cluster);
    }
    calm(cluster);
    run_until(cluster, cluster->now + RECOVERY_MS);
    for (uint32_t i = 0; i < cluster->count; i++) {
        alive += !cluster->voters[i].crashed;
        promised[cluster->voters[i].crashed] |= cluster->voters[i].asked_lasting;
    }
    if (alive > cluster->count / 2)
        expect(cluster, find_head(cluster) || promised[1], "a majority lives, but there is no head");
    else
        expect(cluster, !find_head(cluster) || promised[0], "a minority has a head");
}

static void heads_and_tries_never_overlap_and_a_majority_recovers(void **state)
{
    each_seed(suffer_anything, 1);
}

static void lose_the_head(struct cluster *cluster)
{
    run_until(cluster, cluster->now + 50 + (msec_t)roll(cluster, TIMEOUT_MS));
    if (roll(cluster, 2))
        crash(&cluster->voters[0]);
    else
        cluster->voters[0].side = 1;
    run_until(cluster, cluster->now + TIMEOUT_MS - tree_timeouts_new(TIMEOUT_MS, 0).heartbeat);
    expect(cluster, !cluster->voters[0].term,
           "a head that is cut off lives long enough to give up the other hosts");
    run_until(cluster, cluster->now + 2 * TIMEOUT_MS);
    expect(cluster, cluster->heads == 2 && find_head(cluster) > cluster->voters,
           "no other host has taken over in time");
    calm(cluster);
    run_until(cluster, cluster->now + 3 * TIMEOUT_MS);
    expect(cluster, cluster->heads == 2 && find_head(cluster),
           "the host that came back has unseated the new head");
}

static void another_host_takes_over_within_three_time_outs(void **state)
{
    each_seed(lose_the_head, 20);
}

static void suffer_little(struct cluster *cluster)
{
    run_until(cluster, 50 + (msec_t)roll(cluster, TIMEOUT_MS));
    cluster->voters[0].side = 1;
    run_until(cluster, cluster->now + TIMEOUT_MS / 2);
    calm(cluster);
    run_until(cluster, cluster->now + TIMEOUT_MS);
    cluster->voters[1 + roll(cluster, cluster->count - 1)].side = 1;
    run_until(cluster, cluster->now + (msec_t)roll(cluster, 4 * TIMEOUT_MS));
    calm(cluster);
    run_until(cluster, cluster->now + 2 * TIMEOUT_MS);
    expect(cluster, cluster->heads == 1 && cluster->voters[0].term == 1, "the first head has not lasted");
}

static void a_short_outage_or_another_hosts_loss_costs_no_head(void **state)
{
    each_seed(suffer_little, 20);
}

static void lose_the_others(struct cluster *cluster)
{
    for (uint32_t i = 1; i < cluster->count; i++) {
        run_until(cluster, cluster->now + 3 * TIMEOUT_MS / 2 + (msec_t)roll(cluster, TIMEOUT_MS));
        crash(&cluster->voters[i]);
    }
    run_until(cluster, cluster->now + RECOVERY_MS);
    expect(cluster, cluster->heads == 1 && cluster->voters[0].term == 1, "the first head has not lasted");
}

static void a_head_outlives_all_other_voters_in_turn(void **state)
{
    each_seed(lose_the_others, 20);
}

static void lose_the_head_after_an_outage(struct cluster *cluster)
{
    run_until(cluster, 50 + (msec_t)roll(cluster, TIMEOUT_MS));
    cluster->voters[1].side = 1;
    run_until(cluster, cluster->now + (msec_t)roll(cluster, 4 * TIMEOUT_MS));
    calm(cluster);
    run_until(cluster, cluster->now + TIMEOUT_MS);
    lose_the_head(cluster);
}

static void a_voter_that_returns_makes_a_take_over_possible_again(void **state)
{
    each_seed(lose_the_head_after_an_outage, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heads_and_tries_never_overlap_and_a_majority_recovers),
        cmocka_unit_test(another_host_takes_over_within_three_time_outs),
        cmocka_unit_test(a_short_outage_or_another_hosts_loss_costs_no_head),
        cmocka_unit_test(a_head_outlives_all_other_voters_in_turn),
        cmocka_unit_test(a_voter_that_returns_makes_a_take_over_possible_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
