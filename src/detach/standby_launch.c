#include "detach/standby_launch.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "detach/core/election.h"
#include "lib/base/idset.h"
#include "lib/base/map.h"
#include "lib/base/words.h"
#include "lib/os/loop.h"
#include "lib/os/pipes.h"
#include "tree/boot.h"
#include "tree/launch/remote.h"
#include "tree/launch/starter.h"

enum {
    START_WINDOW = 64,         /* so many hosts are being logged in to at a time */
    PARTING_TIMEOUT_MS = 2000, /* for the agents to end by themselves */
    LEAST_VOTERS = 3,
};

struct launched_standby {
    struct standby_launch *launch;
    struct standby_link *link; /* NULL once it has closed */
    uint32_t index;            /* ID_NONE until it has said */
};

struct standby_launch {
    struct launch_context context;
    const DetachedJob *job;
    Boot *boot; /* what all standbys are told */
    struct starter *starter;
    struct timer *timer;
    struct standby_link_ops ops;
    void *ctx;

    VEC(struct launched_standby *) standbys;
    struct map up; /* by index */
    Peers *peers;
    struct idset agents;  /* that have not ended */
    struct idset awaited; /* for Up, or later for Ready */
    struct idset sharing; /* that see the log */
    uint32_t next, first;
    struct error problem; /* the first that a Ready has told */
    uint32_t problem_host;
    StandbyMsg__Go *go;
    bool going, overdue;
};

static const char *host_of(const struct standby_launch *launch, uint32_t index)
{
    return launch->job->pool->hosts[index]->name;
}

static void fail_host(struct standby_launch *launch, uint32_t index, const char *why)
{
    Peer *peer = launch->peers->peers[index];

    idset_remove(&launch->awaited, index);
    if (launch->going || *peer->failure)
        return;
    map_remove(&launch->up, index);
    wire_free(peer->listener);
    peer->listener = NULL;
    wire_set(&peer->failure, why);
}

static void take_ready(struct standby_launch *launch, uint32_t index, const StandbyMsg__Ready *ready)
{
    if (!idset_remove(&launch->awaited, index))
        return;
    if (ready->shares_log)
        idset_add(&launch->sharing, index);
    if (*ready->problem && !*launch->problem.text) {
        error_set(&launch->problem, "%s", ready->problem);
        launch->problem_host = index;
    }
}

static void on_message(void *ctx, const StandbyMsg *msg)
{
    struct launched_standby *standby = ctx;
    struct standby_launch *launch = standby->launch;

    if (msg->body_case == STANDBY_MSG__BODY_UP && idset_remove(&launch->awaited, msg->up->index)) {
        standby->index = msg->up->index;
        launch->peers->peers[standby->index]->listener = wire_copy(msg->up->listener);
        map_put(&launch->up, standby->index, standby);
    } else if (msg->body_case == STANDBY_MSG__BODY_READY) {
        take_ready(launch, standby->index, msg->ready);
    } else if (launch->going) {
        launch->ops.message(launch->ctx, msg);
    }
}

static void on_closed(void *ctx)
{
    struct launched_standby *standby = ctx;
    struct standby_launch *launch = standby->launch;

    standby_link_free(standby->link);
    standby->link = NULL;
    if (standby->index != ID_NONE)
        fail_host(launch, standby->index, "lost the connection");
    if (launch->going && standby->index == launch->first)
        launch->ops.closed(launch->ctx);
}

static void on_linked(void *ctx, int fd)
{
    struct standby_launch *launch = ctx;
    struct launched_standby *standby = xmalloc(sizeof *standby);

    *standby = (struct launched_standby){.launch = launch, .index = ID_NONE};
    standby->link = standby_link_new(launch->context.loop, (struct channel){fd, fd, NULL},
                                     &(struct standby_link_ops){on_message, on_closed}, standby);
    VEC_PUSH(&launch->standbys, standby);
}

static void on_agent_ended(void *ctx, const struct agent_end *end)
{
    struct standby_launch *launch = ctx;

    idset_remove(&launch->agents, end->node);
    fail_host(launch, end->node, end->detail);
}

static void on_overdue(void *ctx)
{
    ((struct standby_launch *)ctx)->overdue = true;
}

static void set_timeout(struct standby_launch *launch, msec_t timeout)
{
    launch->overdue = false;
    timer_set(launch->timer, clock_now() + timeout);
}

struct standby_launch *standby_launch_new(struct event_base *loop, const DetachedJob *job,
                                          const struct standby_link_ops *ops, void *ctx)
{
    static const struct launch_context_ops context_ops = {on_linked, on_agent_ended};
    struct standby_launch *launch = xmalloc(sizeof *launch);

    *launch = (struct standby_launch){.context = {loop, reaper_new(loop), METHOD_SSH, &context_ops, launch},
                                      .job = job,
                                      .boot = boot_describe_launch(job->pool, job->id),
                                      .timer = timer_new(loop, on_overdue, launch),
                                      .ops = *ops,
                                      .ctx = ctx,
                                      .peers = wire_new(&peers__descriptor),
                                      .go = wire_new(&standby_msg__go__descriptor)};
    launch->starter = starter_new(&launch->context);
    launch->peers->key = (ProtobufCBinaryData){TLS_KEY_SIZE, xmemdup(launch->boot->key.data, TLS_KEY_SIZE)};
    for (size_t i = 0; i < job->pool->n_hosts; i++)
        WIRE_APPEND(launch->peers, peers, wire_copy(&(Peer){WIRE(peer), .host = job->pool->hosts[i]->name}));
    pipes_raise_limit();
    return launch;
}

void standby_launch_free(struct standby_launch *launch)
{
    VEC_EACH (standby, &launch->standbys) {
        standby_link_free((*standby)->link);
        free(*standby);
    }
    VEC_CLEAR(&launch->standbys);
    launch->going = true;
    IDSET_EACH (index, &launch->agents)
        if (!launch->peers->peers[index]->listener)
            idset_remove(&launch->agents, index);
    for (set_timeout(launch, PARTING_TIMEOUT_MS); !idset_is_empty(&launch->agents) && !launch->overdue;)
        event_base_loop(launch->context.loop, EVLOOP_ONCE);
    starter_free(launch->starter);
    reaper_free(launch->context.reaper);
    timer_free(launch->timer);
    map_clear(&launch->up, NULL);
    idset_clear(&launch->agents);
    idset_clear(&launch->awaited);
    idset_clear(&launch->sharing);
    wire_free(launch->peers);
    wire_free(launch->boot);
    wire_free(launch->go);
    free(launch);
}

static void start_more(struct standby_launch *launch)
{
    const PoolSpec *pool = launch->job->pool;

    for (; launch->next < pool->n_hosts && idset_count(&launch->awaited) < START_WINDOW; launch->next++) {
        Boot boot = *launch->boot;

        boot.standby = true;
        boot.node = launch->next;
        boot.host = pool->hosts[boot.node];
        boot.here = remote_is_this_host(boot.host);
        boot.start_timeout_ms = pool->start_timeout_ms;
        idset_add(&launch->awaited, boot.node);
        idset_add(&launch->agents, boot.node);
        starter_start(launch->starter, &boot, NULL);
        set_timeout(launch, (msec_t)pool->start_timeout_ms);
    }
}

/* Hosts that do not answer in time have failed. */
static void await_answers(struct standby_launch *launch)
{
    char *late = xasprintf("its daemon did not report within %s",
                           words_time((msec_t)launch->job->pool->start_timeout_ms).text);

    for (start_more(launch); !idset_is_empty(&launch->awaited); start_more(launch)) {
        event_base_loop(launch->context.loop, EVLOOP_ONCE);
        if (launch->overdue)
            IDSET_EACH (index, &launch->awaited)
                fail_host(launch, index, late);
    }
    free(late);
}

static void send_plan(struct standby_launch *launch, bool to_first)
{
    StandbyMsg__Plan plan = {WIRE(standby_msg__plan), .job = (DetachedJob *)launch->job,
                             .peers = launch->peers, .first = launch->first};

    MAP_EACH (entry, &launch->up) {
        if ((entry->id == launch->first) != to_first)
            continue;
        idset_add(&launch->awaited, entry->id);
        standby_link_send(((struct launched_standby *)entry->value)->link, STANDBY_MSG(PLAN, .plan = &plan));
    }
    set_timeout(launch, (msec_t)launch->job->pool->start_timeout_ms);
    await_answers(launch);
}

/* The head must outlive this host. */
static bool choose_first(struct standby_launch *launch)
{
    for (launch->first = 0; launch->first < launch->peers->n_peers; launch->first++)
        if (map_get(&launch->up, launch->first) &&
            !remote_is_this_host(launch->job->pool->hosts[launch->first]))
            return true;
    return false;
}

enum standby_launch_result standby_launch_prepare(struct standby_launch *launch, struct error *err)
{
    await_answers(launch);
    if (!choose_first(launch)) {
        error_set(err, "no other host has started");
        return STANDBYS_UNFIT;
    }
    send_plan(launch, true);
    const char *first = host_of(launch, launch->first),
               *failure = launch->peers->peers[launch->first]->failure;
    if (*launch->problem.text || *failure) {
        error_set(err, "cannot start on %s: %s", first, *failure ? failure : launch->problem.text);
        return STANDBYS_FAILED;
    }
    send_plan(launch, false);
    if (!*launch->problem.text)
        return STANDBYS_READY;
    error_set(err, "%s cannot connect to %s (%s)", host_of(launch, launch->problem_host), first,
              launch->problem.text);
    return STANDBYS_UNFIT;
}

const StandbyMsg__Go *standby_launch_voters(struct standby_launch *launch, const char **why_alone)
{
    StandbyMsg__Go *go = launch->go;

    WIRE_APPEND(go, voters, launch->first);
    IDSET_EACH (index, &launch->sharing)
        if (launch->job->spec->restarts && index != launch->first && map_get(&launch->up, index) &&
            go->n_voters < ELECTION_MAX_VOTERS)
            WIRE_APPEND(go, voters, index);
    *why_alone = !launch->job->spec->restarts || go->n_voters >= LEAST_VOTERS ? NULL
                 : launch->up.count < LEAST_VOTERS
                     ? "three hosts or more"
                     : "a log on a file system that the hosts share (--log-dir)";
    if (*why_alone)
        go->n_voters = 1;
    return go;
}

struct agent_way standby_launch_way(const struct standby_launch *launch, uint32_t index)
{
    return starter_way(launch->starter, index);
}

void standby_launch_go(struct standby_launch *launch, const char *description)
{
    wire_set(&launch->go->description, description);
    launch->going = true;
    MAP_EACH (entry, &launch->up)
        standby_link_send(((struct launched_standby *)entry->value)->link, STANDBY_MSG(GO, .go = launch->go));
    if (!map_get(&launch->up, launch->first))
        launch->ops.closed(launch->ctx);
}
