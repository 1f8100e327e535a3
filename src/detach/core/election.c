#include "detach/core/election.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/mem.h"
#include "lib/wire/msg.h"

enum {
    CAMPAIGN_INTERVALS = 4
};

enum role {
    ROLE_FOLLOWER,
    ROLE_CANDIDATE,
    ROLE_LEADER,
};

struct election {
    struct election_config config;
    msec_t interval;
    /* The lease is shorter than the host time-out, so that a head which is cut off is dead before it would
     * give up the other hosts, and restart or fail the job by itself. A promise outlasts the lease, for
     * clocks that drift and for the time that it takes to kill a head. */
    msec_t promise_length, lease_length;

    /* As a voter. */
    uint32_t highest_term, highest_promised_term, highest_led_term;
    uint32_t promised_to, promised_term;
    msec_t promised_until, last_led;
    msec_t promise_asked; /* on the clock of the one who asked */

    /* As a candidate or a leader. */
    enum role role;
    uint32_t term;
    msec_t leases[ELECTION_MAX_VOTERS]; /* until when each voter's promise is good */
    msec_t heard[ELECTION_MAX_VOTERS];
    msec_t lasting_since; /* when it began to ask for lasting promises; else MSEC_NEVER */
    bool lasting[ELECTION_MAX_VOTERS];
    /* The term in which it asked for lasting promises, or 0. Those voters can vote for no other, so it stands
     * itself rather than vote. */
    uint32_t owed;
    msec_t ask_at;
    msec_t campaign_end; /* for a follower, the earliest start of its next */
    msec_t head_at;
};

msec_t election_interval(msec_t host_timeout)
{
    return msec_max(msec_min(host_timeout / 10, 2000), 10);
}

struct election *election_new(const struct election_config *config, msec_t now)
{
    struct election *election = xmalloc(sizeof *election);

    *election = (struct election){.config = *config,
                                  .interval = election_interval(config->host_timeout),
                                  .promise_length = config->host_timeout * 17 / 20,
                                  .lease_length = config->host_timeout * 4 / 5,
                                  .last_led = now,
                                  .lasting_since = MSEC_NEVER};
    election->promised_until = config->self == 0 ? now : now + election->promise_length;
    return election;
}

void election_free(struct election *election)
{
    free(election);
}

static void send_vote(const struct election *election, uint32_t to, Vote__Kind kind, uint32_t term,
                      msec_t sent, bool lasting)
{
    election->config.send(election->config.ctx, to,
                          &(Vote){WIRE(vote), .kind = kind, .from = election->config.self, .term = term,
                                  .sent = sent, .lasting = lasting, .owed = election->owed});
}

static void send_to_all(const struct election *election, Vote__Kind kind, msec_t now)
{
    for (uint32_t voter = 0; voter < election->config.voters; voter++)
        if (voter != election->config.self)
            send_vote(election, voter, kind, election->term, now, election->lasting_since != MSEC_NEVER);
}

static void promise(struct election *election, uint32_t to, uint32_t term, msec_t now)
{
    election->promised_to = to;
    election->promised_term = term;
    election->promised_until = now + election->promise_length;
    if (term > election->highest_promised_term)
        election->highest_promised_term = term;
    if (term > election->highest_term)
        election->highest_term = term;
}

/* The latest time until which a majority's promises are good. */
msec_t election_lease(const struct election *election)
{
    msec_t best = 0;

    for (uint32_t i = 0; i < election->config.voters; i++) {
        uint32_t good = 0;

        for (uint32_t k = 0; k < election->config.voters; k++)
            good += election->leases[k] >= election->leases[i];
        if (good > election->config.voters / 2)
            best = msec_max(best, election->leases[i]);
    }
    return best;
}

static void count_grant(struct election *election, uint32_t voter, msec_t sent, msec_t now)
{
    election->leases[voter] = msec_max(election->leases[voter], sent + election->lease_length);
    if (election_lease(election) <= now)
        return;
    if (election->role == ROLE_CANDIDATE)
        election->head_at = election->term == 1 ? now : now + election->config.host_timeout;
    election->role = ROLE_LEADER;
    election->highest_led_term = election->term;
    election->last_led = now;
}

static void forget_lasting(struct election *election)
{
    election->lasting_since = MSEC_NEVER;
    memset(election->lasting, 0, sizeof election->lasting);
}

static bool could_be_replaced(const struct election *election, msec_t now)
{
    uint32_t others = 0;

    for (uint32_t voter = 0; voter < election->config.voters; voter++)
        others +=
            voter != election->config.self && now - election->heard[voter] < election->config.host_timeout;
    return others > election->config.voters / 2;
}

static void ask(struct election *election, msec_t now)
{
    if (election->role != ROLE_LEADER || could_be_replaced(election, now))
        forget_lasting(election);
    else
        election->lasting_since = msec_min(election->lasting_since, now);
    if (election->lasting_since != MSEC_NEVER)
        election->owed = election->term;
    for (uint32_t voter = 0; voter < election->config.voters; voter++)
        if (election->lasting[voter])
            count_grant(election, voter, now, now);
    promise(election, election->config.self, election->term, now);
    send_to_all(election, election->role == ROLE_LEADER ? VOTE__KIND__RENEW : VOTE__KIND__CLAIM, now);
    count_grant(election, election->config.self, now, now);
    election->ask_at = now + election->interval;
}

void election_resign(struct election *election, msec_t now)
{
    if (election->role == ROLE_FOLLOWER)
        return;
    if (election->role == ROLE_CANDIDATE)
        send_to_all(election, VOTE__KIND__RELEASE, now);
    forget_lasting(election);
    election->role = ROLE_FOLLOWER;
    election->promised_until = now;
    election->campaign_end = now + election->interval;
}

/* Voters take turns, so that they seldom split the vote. */
static msec_t campaign_start(const struct election *election)
{
    if (election->promised_until == MSEC_NEVER)
        return MSEC_NEVER;
    return msec_max(election->promised_until, election->campaign_end) +
           election->config.self * election->interval;
}

/* Only voter 0 ever claims term 1, for which nobody waits. */
static void campaign(struct election *election, msec_t now)
{
    bool first = election->config.self == 0 && election->highest_term == 0;

    election->role = ROLE_CANDIDATE;
    election->term = first ? 1 : election->highest_term ? election->highest_term + 1 : 2;
    election->campaign_end =
        now + (first ? election->config.host_timeout : CAMPAIGN_INTERVALS * election->interval);
    for (uint32_t voter = 0; voter < election->config.voters; voter++) {
        election->leases[voter] = 0;
        election->heard[voter] = now;
    }
    ask(election, now);
}

static msec_t role_end(const struct election *election)
{
    return election->role == ROLE_LEADER      ? election_lease(election)
           : election->role == ROLE_CANDIDATE ? election->campaign_end
                                              : MSEC_NEVER;
}

void election_tick(struct election *election, msec_t now)
{
    if (now >= role_end(election))
        election_resign(election, now);
    if (election->role == ROLE_FOLLOWER && now >= campaign_start(election))
        campaign(election, now);
    else if (election->role != ROLE_FOLLOWER && now >= election->ask_at)
        ask(election, now);
}

msec_t election_deadline(const struct election *election)
{
    return election->role == ROLE_FOLLOWER ? campaign_start(election)
                                           : msec_min(role_end(election), election->ask_at);
}

static void outbid(struct election *election, uint32_t term, msec_t now)
{
    bool stands = election->role == ROLE_CANDIDATE;

    if (stands ? election->term > term : now < election->promised_until)
        return;
    election_resign(election, now);
    if (term > election->highest_term)
        election->highest_term = term;
    campaign(election, now);
}

/* A claim needs a term higher than any that this voter has promised, so that leaders' terms only rise. A
 * renewal does not: a voter that was cut off and has claimed in vain must not unseat a healthy leader. And a
 * renewal in a higher term shows that the leader who had the promise has lost its lease. */
static void answer(struct election *election, const Vote *asked, msec_t now)
{
    bool renews = asked->kind == VOTE__KIND__RENEW;
    bool repeated = election->promised_to == asked->from && election->promised_term == asked->term;
    bool is_new = asked->term > election->highest_promised_term;

    bool stands_itself = !renews && asked->owed < election->owed;
    if (asked->term < election->highest_led_term || stands_itself) {
        if (stands_itself)
            outbid(election, asked->term, now);
        send_vote(election, asked->from, VOTE__KIND__REFUSE, election->highest_term, 0, false);
        return;
    }
    if (election->role == ROLE_CANDIDATE && (renews || is_new))
        election_resign(election, now);
    if (election->promised_to == asked->from &&
        (repeated ? asked->sent < election->promise_asked : asked->term < election->promised_term))
        return; /* it has been overtaken, and must not cut a lasting promise short */
    bool is_free = now >= election->promised_until || election->promised_to == asked->from ||
                   (renews && asked->term > election->promised_term && election->role == ROLE_FOLLOWER);
    if (!is_free || !(renews || is_new || repeated)) {
        send_vote(election, asked->from, VOTE__KIND__REFUSE, election->highest_term, 0, false);
        return;
    }
    promise(election, asked->from, asked->term, now);
    election->promise_asked = asked->sent;
    if (asked->lasting)
        election->promised_until = MSEC_NEVER;
    if (renews) {
        election->last_led = now;
        election->highest_led_term = asked->term;
        election->owed = 0;
    }
    send_vote(election, asked->from, VOTE__KIND__GRANT, asked->term, asked->sent, asked->lasting);
}

static void take_grant(struct election *election, const Vote *grant, msec_t now)
{
    election->heard[grant->from] = now;
    election->lasting[grant->from] |= grant->lasting && grant->sent >= election->lasting_since;
    count_grant(election, grant->from, grant->sent, now);
}

void election_receive(struct election *election, const Vote *vote, msec_t now)
{
    if (vote->from >= election->config.voters || vote->from == election->config.self)
        return;
    if (now >= role_end(election))
        election_resign(election, now);
    if (vote->kind == VOTE__KIND__CLAIM || vote->kind == VOTE__KIND__RENEW)
        answer(election, vote, now);
    else if (vote->kind == VOTE__KIND__GRANT && election->role != ROLE_FOLLOWER &&
             vote->term == election->term)
        take_grant(election, vote, now);
    else if (vote->kind == VOTE__KIND__REFUSE && vote->term > election->highest_term)
        election->highest_term = vote->term;
    else if (vote->kind == VOTE__KIND__RELEASE && election->promised_to == vote->from &&
             election->promised_term == vote->term)
        election->promised_until = msec_min(election->promised_until, now);
}

uint32_t election_term(const struct election *election, msec_t now)
{
    bool leads = election->role == ROLE_LEADER && now < election_lease(election);

    return leads && now >= election->head_at ? election->term : 0;
}

msec_t election_last_led(const struct election *election)
{
    return election->last_led;
}
