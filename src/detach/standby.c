#include "detach/standby.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "detach/agent.h"
#include "detach/leadership.h"
#include "detach/node_starter.h"
#include "detach/peer_links.h"
#include "lib/base/map.h"
#include "lib/control/job_log.h"
#include "lib/os/fork.h"
#include "lib/os/loop.h"
#include "tree/net/listener.h"

enum {
    IDLE_LIMIT = 6, /* host time-outs without a node or a leader, after which the job must be lost */
    FAREWELL_TIMEOUT_MS = 4000, /* for the others to take the news that the job is over */
};

struct standby {
    struct event_base *loop;
    struct reaper *reaper;
    struct boot *boot;
    struct standby_link *command; /* NULL once the command has let go */
    int foreground;               /* the process that ssh waits for exits when this closes */
    StandbyMsg__Plan *plan;
    bool shares_log;
    struct peer_links *peers;
    struct map callers;
    struct node_starter *nodes;
    struct leadership *leadership; /* NULL unless it is a voter */
    struct timer *review;
    msec_t needed_at; /* when it last had a node */
    bool going, over;
    struct idset untold; /* the peers that have yet to hear that the job is over */
};

/* An agent or another standby that has connected. */
struct caller {
    struct standby *standby;
    struct standby_link *link;
};

static void release_command(struct standby *standby)
{
    if (!standby->command)
        return;
    standby_link_free(standby->command);
    standby->command = NULL;
    point_at_null(STDERR_FILENO);
    boot_free(standby->boot);
    standby->boot = NULL;
    close(standby->foreground);
}

static void tell_command(void *ctx, const StandbyMsg *msg)
{
    struct standby *standby = ctx;

    standby_link_send(standby->command, msg);
    if (msg->body_case == STANDBY_MSG__BODY_STARTED)
        release_command(standby);
}

static void tell_peer(void *ctx, uint32_t peer, const StandbyMsg *msg, msec_t answer_timeout)
{
    struct standby *standby = ctx;

    peer_links_drop_if_silent(standby->peers, peer, answer_timeout);
    peer_links_send(standby->peers, peer, msg);
}

static void on_job_over(void *ctx)
{
    struct standby *standby = ctx;
    const Peers *peers = standby->plan->peers;

    standby->over = true;
    for (uint32_t peer = 0; peer < peers->n_peers; peer++) {
        if (!peers->peers[peer]->listener)
            continue;
        idset_add(&standby->untold, peer);
        peer_links_send(standby->peers, peer, STANDBY_MSG(OVER, .over = true));
    }
    timer_set(standby->review, clock_now() + FAREWELL_TIMEOUT_MS);
}

static void report_ready(struct standby *standby, const char *problem)
{
    const DetachedJob *job = standby->plan->job;
    StandbyMsg__Ready ready = {WIRE(standby_msg__ready), .problem = (char *)problem,
                               .shares_log = job_log_has(job->log_dir, JOB_LOG_HEAD)};

    standby->shares_log = ready.shares_log;
    standby_link_send(standby->command, STANDBY_MSG(READY, .ready = &ready));
}

static void on_peer_message(void *ctx, uint32_t peer, const StandbyMsg *msg)
{
    struct standby *standby = ctx;

    if (msg->body_case == STANDBY_MSG__BODY_VOTE && standby->leadership && !standby->over)
        leadership_receive(standby->leadership, msg->vote, NULL);
    else if (msg->body_case == STANDBY_MSG__BODY_HELLO && !standby->going)
        report_ready(standby, "");
}

static void on_peer_lost(void *ctx, uint32_t peer, const char *why)
{
    struct standby *standby = ctx;

    if (why && !standby->going)
        report_ready(standby, why);
    if (idset_remove(&standby->untold, peer) && idset_is_empty(&standby->untold))
        event_base_loopbreak(standby->loop);
}

static void on_caller_gone(void *ctx)
{
    struct caller *caller = ctx;

    node_starter_agent_gone(caller->standby->nodes, caller->link);
    map_remove(&caller->standby->callers, (uintptr_t)caller);
    standby_link_free(caller->link);
    free(caller);
}

static void on_caller_message(void *ctx, const StandbyMsg *msg)
{
    struct caller *caller = ctx;
    struct standby *standby = caller->standby;

    if (msg->body_case == STANDBY_MSG__BODY_HELLO)
        standby_link_send(caller->link, msg);
    else if (msg->body_case == STANDBY_MSG__BODY_RUN_NODE)
        node_starter_run(standby->nodes, caller->link, msg->run_node);
    else if (msg->body_case == STANDBY_MSG__BODY_DATA)
        node_starter_input(standby->nodes, caller->link, msg->data->bytes);
    else if (msg->body_case == STANDBY_MSG__BODY_VOTE && standby->leadership && !standby->over)
        leadership_receive(standby->leadership, msg->vote, caller->link);
    else if (msg->body_case == STANDBY_MSG__BODY_OVER && standby->over) /* its own news */
        on_caller_gone(caller);
    else if (msg->body_case == STANDBY_MSG__BODY_OVER)
        event_base_loopbreak(standby->loop);
}

static void on_call(void *ctx, struct channel channel)
{
    struct standby *standby = ctx;
    struct caller *caller = xmalloc(sizeof *caller);

    *caller = (struct caller){
        standby, standby_link_new(standby->loop, channel,
                                  &(struct standby_link_ops){on_caller_message, on_caller_gone}, caller)};
    map_put(&standby->callers, (uintptr_t)caller, caller);
}

/* A standby that was cut off has not heard that the job is over. It looks at the log only when it has nothing
 * else to do, since a file system that hangs would keep it from voting. */
static void review(void *ctx)
{
    struct standby *standby = ctx;
    const DetachedJob *job = standby->plan->job;
    msec_t now = clock_now(), timeout = (msec_t)job->pool->host_timeout_ms;

    if (node_starter_has_node(standby->nodes) ||
        (standby->leadership && leadership_is_led(standby->leadership)))
        standby->needed_at = msec_max(standby->needed_at, now);
    if (standby->over || now > standby->needed_at + IDLE_LIMIT * timeout ||
        (now > standby->needed_at && job_log_has(job->log_dir, JOB_LOG_REPORT)))
        event_base_loopbreak(standby->loop);
    timer_set(standby->review, now + msec_min(timeout / 4, 5000));
}

static void take_plan(struct standby *standby, const StandbyMsg__Plan *plan)
{
    struct error err = {0};

    standby->plan = wire_copy(plan);
    standby->peers = peer_links_new(standby->loop, standby->plan->peers,
                                    &(struct peer_links_ops){on_peer_message, on_peer_lost}, standby);
    standby_agent_offer(plan->peers);
    if (standby->boot->node != plan->first) {
        peer_links_send(standby->peers, plan->first, STANDBY_MSG(HELLO, .hello = true));
        return;
    }
    job_log_create(plan->job->log_dir, plan->job->description, false, &err);
    report_ready(standby, err.text);
}

static void go(struct standby *standby, const StandbyMsg__Go *go)
{
    static const struct leadership_ops ops = {tell_peer, tell_command, on_job_over};
    DetachedJob *job = standby->plan->job;
    uint32_t self = standby->boot->node;
    struct error ignored;

    standby->going = true;
    standby->needed_at =
        clock_now() + (self == standby->plan->first ? 0 : (msec_t)job->pool->start_timeout_ms);
    wire_set(&job->description, go->description);
    if (!standby->shares_log)
        job_log_create(job->log_dir, job->description, true, &ignored);
    standby->leadership = leadership_new(standby->loop, standby->reaper, job, go, self, &ops, standby);
    timer_set(standby->review, 0);
    if (self != standby->plan->first)
        release_command(standby);
}

static void on_command_message(void *ctx, const StandbyMsg *msg)
{
    struct standby *standby = ctx;

    if (msg->body_case == STANDBY_MSG__BODY_PLAN && !standby->plan)
        take_plan(standby, msg->plan);
    else if (msg->body_case == STANDBY_MSG__BODY_GO && standby->plan && !standby->going)
        go(standby, msg->go);
}

static void on_command_gone(void *ctx)
{
    struct standby *standby = ctx;

    if (!standby->going && standby->plan && standby->boot->node == standby->plan->first)
        job_log_remove(standby->plan->job->log_dir);
    release_command(standby);
    if (standby->going)
        leadership_cancel(standby->leadership);
    else
        event_base_loopbreak(standby->loop);
}

static void greet_command(struct standby *standby, struct listener *listener)
{
    struct boot_link *first = standby->boot->link;
    StandbyMsg__Up up = {WIRE(standby_msg__up), .index = standby->boot->node,
                         .listener = listener_description(listener)};

    standby->command =
        standby_link_new(standby->loop, (struct channel){first->in, first->out, NULL},
                         &(struct standby_link_ops){on_command_message, on_command_gone}, standby);
    first->in = first->out = -1;
    /* An empty message, since the command's agent knows a link by a first byte that is NUL. */
    standby_link_send(standby->command, &(StandbyMsg){WIRE(standby_msg)});
    standby_link_send(standby->command, STANDBY_MSG(UP, .up = &up));
}

static void serve(struct boot *boot, int foreground)
{
    struct standby standby = {.loop = loop_new(), .boot = boot, .foreground = foreground};
    struct tls_context *tls = tls_context_new(boot->link->orders->key.data);
    struct error ignored; /* a listener without an address fails the other hosts' test of it */
    struct listener *listener =
        listener_new(standby.loop, tls, boot->node, boot->pool, on_call, &standby, &ignored);

    standby.reaper = reaper_new(standby.loop);
    standby.nodes = node_starter_new(standby.loop, standby.reaper);
    standby.review = timer_new(standby.loop, review, &standby);
    greet_command(&standby, listener);
    event_base_dispatch(standby.loop);

    leadership_free(standby.leadership);
    MAP_EACH (entry, &standby.callers)
        on_caller_gone(entry->value);
    map_clear(&standby.callers, NULL);
    node_starter_free(standby.nodes);
    peer_links_free(standby.peers);
    listener_free(listener);
    release_command(&standby);
    tls_context_free(tls);
    timer_free(standby.review);
    reaper_free(standby.reaper);
    idset_clear(&standby.untold);
    wire_free(standby.plan);
    event_base_free(standby.loop);
}

int standby_main(struct boot *boot)
{
    int ends[2];
    char nothing;

    if (pipe(ends) < 0)
        die_of_errno("make a pipe");
    pid_t pid = fork();
    if (pid < 0)
        die_of_errno("start a process");
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0) {
        setsid();
        signal(SIGHUP, SIG_IGN);
        serve(boot, ends[1]);
        exit(0);
    }
    boot_free(boot);
    return read(ends[0], &nothing, 1) == 0 ? 0 : STATUS_TUTTI;
}
