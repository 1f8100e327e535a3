#include "detach/leadership.h"

#include <signal.h>
#include <stdlib.h>

#include "detach/core/election.h"
#include "detach/recorder.h"
#include "lib/base/mem.h"
#include "lib/os/boot_clock.h"

enum {
    ANSWER_INTERVALS = 3,
    LEAST_ANSWER_TIMEOUT_MS = 1000,
};

struct leadership {
    struct event_base *loop;
    struct reaper *reaper;
    const DetachedJob *job;
    StandbyMsg__Go *go;
    struct leadership_ops ops;
    void *ctx;
    struct election *election;
    struct boot_timer *timer;
    struct standby_link *caller; /* whose vote is being answered */

    uint32_t place; /* among the voters */
    uint32_t term;  /* of the last recorder */
    pid_t recorder; /* 0 once it has been waited for */
    struct standby_link *link;
    msec_t lease;
    bool job_ended, cancelled;
};

/* A lone voter has nobody to take over from it, so its head needs no lease. */
static bool is_alone(const struct leadership *leadership)
{
    return leadership->go->n_voters == 1;
}

static void send_vote(void *ctx, uint32_t to, const Vote *vote)
{
    struct leadership *leadership = ctx;
    const StandbyMsg *msg = STANDBY_MSG(VOTE, .vote = (Vote *)vote);
    msec_t interval = election_interval((msec_t)leadership->job->pool->host_timeout_ms);

    if (vote->kind == VOTE__KIND__GRANT || vote->kind == VOTE__KIND__REFUSE)
        standby_link_send(leadership->caller, msg);
    else
        leadership->ops.to_peer(leadership->ctx, leadership->go->voters[to], msg,
                                msec_max(ANSWER_INTERVALS * interval, LEAST_ANSWER_TIMEOUT_MS));
}

static void on_timer(void *ctx);

/* The recorder's last message must be read before its end is judged. */
static void judge_recorder(struct leadership *leadership)
{
    if (leadership->recorder || leadership->link)
        return;
    if (leadership->job_ended || leadership->cancelled || is_alone(leadership)) {
        boot_timer_set(leadership->timer, MSEC_NEVER);
        leadership->ops.over(leadership->ctx);
        return;
    }
    if (election_term(leadership->election, boot_clock_now()) == leadership->term)
        election_resign(leadership->election, boot_clock_now());
    on_timer(leadership);
}

static void on_recorder_message(void *ctx, const StandbyMsg *msg)
{
    struct leadership *leadership = ctx;

    leadership->job_ended |= msg->body_case == STANDBY_MSG__BODY_ENDED;
    leadership->ops.to_command(leadership->ctx, msg);
}

static void on_recorder_closed(void *ctx)
{
    struct leadership *leadership = ctx;

    standby_link_free(leadership->link);
    leadership->link = NULL;
    judge_recorder(leadership);
}

static void on_recorder_ended(void *ctx, pid_t pid, int status, const struct rusage *usage)
{
    struct leadership *leadership = ctx;

    leadership->recorder = 0;
    judge_recorder(leadership);
}

static void start_recorder(struct leadership *leadership, uint32_t term)
{
    struct recorder_config config = {
        .job = leadership->job, .voter = leadership->place, .term = term, .through_standbys = true};
    int fd;

    config.lease = leadership->lease =
        is_alone(leadership) ? MSEC_NEVER : election_lease(leadership->election);
    leadership->term = term;
    leadership->recorder = recorder_fork(&config, &fd);
    leadership->link =
        standby_link_new(leadership->loop, (struct channel){fd, fd, NULL},
                         &(struct standby_link_ops){on_recorder_message, on_recorder_closed}, leadership);
    reaper_watch(leadership->reaper, leadership->recorder, on_recorder_ended, leadership);
    if (leadership->cancelled)
        leadership_cancel(leadership);
}

/* A recorder whose lease runs out is killed by a timer of its own, even if this process is frozen. */
static void follow_election(struct leadership *leadership)
{
    uint32_t term = election_term(leadership->election, boot_clock_now());
    msec_t lease = election_lease(leadership->election);

    if (term > leadership->term && !leadership->recorder && !leadership->link) {
        start_recorder(leadership, term);
    } else if (term && term == leadership->term && lease > leadership->lease) {
        leadership->lease = lease;
        standby_link_send(leadership->link, STANDBY_MSG(LEASE, .lease = lease));
    }
    boot_timer_set(leadership->timer,
                   is_alone(leadership) ? MSEC_NEVER : election_deadline(leadership->election));
}

static void on_timer(void *ctx)
{
    struct leadership *leadership = ctx;

    election_tick(leadership->election, boot_clock_now());
    follow_election(leadership);
}

struct leadership *leadership_new(struct event_base *loop, struct reaper *reaper, const DetachedJob *job,
                                  const StandbyMsg__Go *go, uint32_t self, const struct leadership_ops *ops,
                                  void *ctx)
{
    uint32_t place = 0;

    while (place < go->n_voters && go->voters[place] != self)
        place++;
    if (place == go->n_voters || go->n_voters > ELECTION_MAX_VOTERS)
        return NULL;
    struct leadership *leadership = xmalloc(sizeof *leadership);
    struct election_config config = {place, go->n_voters, (msec_t)job->pool->host_timeout_ms, send_vote,
                                     leadership};

    *leadership = (struct leadership){.loop = loop,
                                      .reaper = reaper,
                                      .job = job,
                                      .go = wire_copy(go),
                                      .ops = *ops,
                                      .ctx = ctx,
                                      .place = place,
                                      .election = election_new(&config, boot_clock_now()),
                                      .timer = boot_timer_new(loop, on_timer, leadership)};
    on_timer(leadership);
    return leadership;
}

void leadership_free(struct leadership *leadership)
{
    if (!leadership)
        return;
    standby_link_free(leadership->link);
    boot_timer_free(leadership->timer);
    election_free(leadership->election);
    wire_free(leadership->go);
    free(leadership);
}

void leadership_receive(struct leadership *leadership, const Vote *vote, struct standby_link *caller)
{
    leadership->caller = caller;
    election_receive(leadership->election, vote, boot_clock_now());
    leadership->caller = NULL;
    follow_election(leadership);
}

bool leadership_is_led(const struct leadership *leadership)
{
    return leadership->recorder || boot_clock_now() < election_last_led(leadership->election) +
                                                          (msec_t)leadership->job->pool->host_timeout_ms / 2;
}

void leadership_cancel(struct leadership *leadership)
{
    leadership->cancelled = true;
    standby_link_send(leadership->link, STANDBY_MSG(CANCEL, .cancel = true));
}
