#include "daemon.h"

#include "dial.h"
#include "faults.h"
#include "ompi.h"
#include "process.h"
#include "scale.h"
#include "supervisor.h"

enum {
    WIND_DOWN_INTERVAL_MS = 100
};

static uint64_t request_key(uint64_t id, Protocol protocol)
{
    return 2 * id + protocol;
}

static void send_up(void *ctx, const ProtobufCMessage *body)
{
    struct daemon *daemon = ctx;
    Msg msg = msg_wrap(body);

    if (!daemon->serving || daemon->wind_down.head_vanished)
        return;
    if (msg.body_case == MSG__BODY_REQUEST)
        map_put(&daemon->requests, request_key(msg.request->id, msg.request->protocol), daemon);
    daemon->arrivals += msg.body_case == MSG__BODY_ARRIVE;

    struct blob *message = msg_pack(body);
    ledger_sent(msg_is_bulk(body) ? &daemon->bulk : &daemon->up, message);
    tree_node_send(daemon->tree, message, msg_is_bulk(body));
    blob_unref(message);
}

void daemon_send(void *ctx, const ProtobufCMessage *body)
{
    struct daemon *daemon = ctx;

    if (!daemon->serving || daemon->wind_down.head_vanished)
        return;
    rank_batcher_send(&daemon->batcher, body, daemon_now(daemon));
    if (body->descriptor == &exit__descriptor)
        pmi_server_rank_ended(daemon->pmi, ((const Exit *)body)->world, ((const Exit *)body)->rank);
}

static void keep_books(struct daemon *daemon, const Msg *msg)
{
    const struct actor *actor = &daemon->station.actor;

    if (msg->body_case == MSG__BODY_REPLY)
        EXPECT(actor, map_remove(&daemon->requests, request_key(msg->reply->id, msg->reply->protocol)),
               "a Reply came that no Request awaits");
    else if (msg->body_case == MSG__BODY_RELEASE)
        EXPECT(actor, daemon->arrivals--, "a Release came that no Arrive awaits");
    else if (msg->body_case == MSG__BODY_START)
        idset_add(&daemon->worlds, msg->start->world->id);
    else if (msg->body_case == MSG__BODY_DESCRIBE)
        idset_add(&daemon->worlds, msg->describe->world->id);
    else if (msg->body_case == MSG__BODY_FORGET)
        idset_remove(&daemon->worlds, msg->forget->world);
}

static void serve(void *ctx, const Msg *msg)
{
    struct daemon *daemon = ctx;
    const struct sim *sim = daemon->station.sim;

    switch (msg->body_case) {
    case MSG__BODY_START:
        msg->start->output_window = ((struct world *)map_get(&sim->worlds, msg->start->world->id))->window;
        msg->start->batch_ms = sim->batch_ms ? sim->batch_ms : msg->start->batch_ms;
        rank_batcher_add_world(&daemon->batcher, msg->start);
        if (!sim->scale) /* whose ranks have no use for it */
            pmi_server_add_world(daemon->pmi, msg->start);
        break;
    case MSG__BODY_CLEAN:
        daemon_send(daemon, &(Cleaned){WIRE(cleaned), .job = msg->clean->job}.base);
        break;
    case MSG__BODY_FILE_PIECE:
        daemon_send(daemon, &(Stored){WIRE(stored), .job = msg->file_piece->job}.base);
        break;
    case MSG__BODY_INSPECT:
        daemon_send(daemon, &(Inspected){WIRE(inspected), .id = msg->inspect->id}.base);
        break;
    default:
        pmi_server_receive(daemon->pmi, msg);
        ompi_receive(daemon, msg);
    }
    if (sim->scale)
        ompi_choose_library(daemon, msg);
    wind_down_note(&daemon->wind_down, msg, daemon_now(daemon));
    local_job_receive(daemon->node, msg, daemon_now(daemon));
}

static void on_message(void *ctx, uint32_t from, const uint8_t *data, size_t size, struct blob *owner)
{
    struct daemon *daemon = ctx;
    const struct actor *actor = &daemon->station.actor;

    EXPECT(actor, daemon->host->daemon == daemon, "a daemon that has been replaced got a message");

    Msg *msg = ledger_arrived(&daemon->host->down, actor, data, size);
    if (supervisor_intercept(daemon, msg)) {
        wire_free(msg);
        return;
    }
    keep_books(daemon, msg);
    if (daemon->station.sim->scale)
        scale_take_time(daemon, msg);
    if (pause_needs_lease(msg))
        tree_node_want_lease(daemon->tree);
    pause_receive(&daemon->pause, msg, daemon_now(daemon));
    wire_free(msg);
}

static void stop_serving(struct daemon *daemon)
{
    daemon->serving = false;
    VEC_EACH (rank, &daemon->ranks)
        process_vanish(*rank);
}

void daemon_die(struct daemon *daemon, const char *how)
{
    if (daemon->station.actor.dead)
        return;
    stop_serving(daemon);
    station_exit(&daemon->station);
    agent_end(daemon->agent, how, how ? how : "Connection reset");
}

static void close_tree(void *arg)
{
    struct daemon *daemon = arg;

    tree_node_close(daemon->tree, daemon_now(daemon));
}

static void leave_if_done(void *arg)
{
    struct daemon *daemon = arg;

    if (daemon->tree_closed && !daemon->serving)
        daemon_die(daemon, "its daemon has ended");
}

static void receive_for_head(void *ctx, const Msg *msg)
{
    pause_receive(&((struct daemon *)ctx)->pause, msg, daemon_now(ctx));
}

static void wind_down(void *arg)
{
    struct daemon *daemon = arg;

    if (wind_down_step(&daemon->wind_down, daemon->node, daemon_now(daemon), receive_for_head, daemon)) {
        after(&daemon->station.actor, WIND_DOWN_INTERVAL_MS, wind_down, daemon);
        return;
    }
    stop_serving(daemon);
    leave_if_done(daemon);
}

/* The model has one state machine for all of a host's jobs, so only a job that is alone gets its grace. */
static void on_ended(void *ctx, const char *why)
{
    struct daemon *daemon = ctx;
    struct actor *actor = &daemon->station.actor;

    trace(actor, "ends: %s", why ? why : "the head has asked for it");
    EXPECT(actor, why || daemon->host->given_up || ledger_is_settled(&daemon->host->down),
           "it is told to end before it has had its messages");
    if (tree_node_head_vanished(daemon->tree) && daemon->station.sim->pool->one_job) {
        daemon->wind_down.head_gone_at = daemon_now(daemon);
        daemon->wind_down.head_vanished = true;
        local_job_discard_output(daemon->node, daemon_now(daemon));
        after(actor, 0, wind_down, daemon);
    } else {
        stop_serving(daemon);
    }
    after(actor, roughly(actor->agenda, 0, 20), close_tree, daemon);
}

static void on_closed(void *ctx)
{
    struct daemon *daemon = ctx;

    daemon->tree_closed = true;
    after(&daemon->station.actor, 0, leave_if_done, daemon);
}

static void take_lease(void *arg)
{
    struct daemon *daemon = arg;

    if (daemon->serving)
        pause_set_lease(&daemon->pause, daemon->lease, daemon_now(daemon));
}

static void on_lease(void *ctx, msec_t until)
{
    struct daemon *daemon = ctx;

    trace(&daemon->station.actor, "has a lease until %lld", (long long)until);
    daemon->lease = until;
    after(&daemon->station.actor, 0, take_lease, daemon);
}

static const struct tree_node_ops tree_node_ops = {
    .tree = {link_send, link_drop, station_listener, agent_start, agent_booted, agent_cancel, on_message,
             on_closed},
    .dial = dial_listeners,
    .probe = dial_probe,
    .on_hold = dial_is_on_hold,
    .ended = on_ended,
    .hold_confirmed = dial_hold_confirmed,
    .lease = on_lease,
};

static void on_frame(void *self, void *link, const struct frame *frame)
{
    tree_node_receive(((struct daemon *)self)->tree, link, frame, daemon_now(self));
}

static void on_link_end(void *self, void *link)
{
    struct daemon *daemon = self;

    daemon->has_lost_link = true;
    tree_node_link_ended(daemon->tree, link, "reset", daemon_now(daemon));
}

static void on_agent_end(void *self, const struct agent_end *end)
{
    tree_node_agent_ended(((struct daemon *)self)->tree, end, daemon_now(self));
}

static const struct station_ops station_ops = {on_frame, on_link_end, on_agent_end};

static msec_t deadline(void *self)
{
    const struct daemon *daemon = self;
    msec_t for_ranks = msec_min(local_job_deadline(daemon->node), pause_deadline(&daemon->pause));

    for_ranks = msec_min(for_ranks, rank_batcher_deadline(&daemon->batcher));
    return msec_min(tree_node_deadline(daemon->tree), daemon->serving ? for_ranks : MSEC_NEVER);
}

static void tick(void *self)
{
    struct daemon *daemon = self;

    if (daemon->serving)
        pause_tick(&daemon->pause, daemon_now(daemon));
    if (tree_node_deadline(daemon->tree) <= daemon_now(daemon))
        tree_node_tick(daemon->tree, daemon_now(daemon));
    if (daemon->serving)
        local_job_tick(daemon->node, daemon_now(daemon));
    if (rank_batcher_deadline(&daemon->batcher) <= daemon_now(daemon))
        rank_batcher_flush(&daemon->batcher);
}

static void daemon_free(void *arg)
{
    struct daemon *daemon = arg;

    tree_node_free(daemon->tree);
    rank_batcher_clear(&daemon->batcher);
    pause_clear(&daemon->pause);
    local_job_free(daemon->node);
    pmi_server_free(daemon->pmi);
    station_clear(&daemon->station);
    ledger_clear(&daemon->up);
    ledger_clear(&daemon->bulk);
    VEC_CLEAR(&daemon->ranks);
    VEC_CLEAR(&daemon->meetings);
    map_clear(&daemon->requests, NULL);
    idset_clear(&daemon->worlds);
    free(daemon);
}

void daemon_replace_supervisor(struct daemon *daemon)
{
    uint32_t node = daemon->agent->boot->node;

    local_job_free(daemon->node);
    pmi_server_free(daemon->pmi);
    daemon->node = daemon->pause.local = local_job_new(node, false, &process_node_ops, daemon);
    daemon->pmi = pmi_server_new(node, &process_pmi_ops, daemon);
    rank_batcher_clear(&daemon->batcher);
    VEC_CLEAR(&daemon->meetings);
    daemon->arrivals = 0;
}

static void say_hello(struct daemon *daemon)
{
    HostShape shape = {WIRE(host_shape), .cpus = 4, .cores = 4};
    char *names[] = {daemon->host->spec->name, xasprintf("%s.cluster.example", daemon->host->spec->name)};

    daemon_send(daemon, &(Hello){WIRE(hello), .n_names = 2, .names = names, .shape = &shape}.base);
    free(names[1]);
}

void daemon_start(struct agent *agent)
{
    struct sim *sim = agent->starter->sim;
    struct host *host = agent->host;
    const Boot *boot = agent->boot;
    struct daemon *daemon = agent->daemon = agenda_keep(&sim->agenda, xmalloc(sizeof *daemon), daemon_free);

    *daemon = (struct daemon){
        .station = {.actor = actor_new(&sim->agenda, host->spec->name),
                    .sim = sim,
                    .network = &sim->network,
                    .machine = host->machine,
                    .ops = &station_ops},
        .host = host,
        .agent = agent,
        .node = local_job_new(boot->node, false, &process_node_ops, daemon),
        .pmi = pmi_server_new(boot->node, &process_pmi_ops, daemon),
        .batcher.sink = {send_up, daemon},
        .serving = true,
        .has_lost_link = boot->dials,
    };
    daemon->pause = (struct pause){.local = daemon->node, .deliver = serve, .ctx = daemon};
    daemon->station.actor.deadline = deadline;
    daemon->station.actor.tick = tick;
    station_join(&daemon->station, boot->node);
    trace(&daemon->station.actor, "is started by %s, attempt %u", agent->starter->actor.name, boot->attempt);
    if (!host->daemon || host->daemon->agent->boot->attempt < boot->attempt)
        host->daemon = daemon;
    if (!boot->dials) {
        agent->link = link_new(agent->starter, &daemon->station);
        agent->link->agent = agent;
    }
    daemon->tree =
        tree_node_new(boot, agent->link ? agent->link->peer : NULL, &tree_node_ops, daemon, sim->agenda.now);
    say_hello(daemon);
    actor_rearm(&daemon->station.actor);
    cues_notice(sim, STAGE_BOOT, host);
}

void daemon_audit(const struct daemon *daemon)
{
    const struct actor *actor = &daemon->station.actor;

    EXPECT(actor, daemon->serving && !daemon->wind_down.head_vanished,
           "it has ended, and the head does not know");
    EXPECT(actor,
           ledger_is_settled(&daemon->up) && ledger_is_settled(&daemon->bulk) &&
               ledger_is_settled(&daemon->host->down),
           "a message never arrived");
    EXPECT(actor, daemon->pause.waiting.count == 0, "a Start still waits for a lease");
    EXPECT(actor, tree_node_backlog(daemon->tree) == 0, "it keeps old messages for replay");
    EXPECT(actor, daemon->requests.count == 0, "a Request was never answered");
    EXPECT(actor, daemon->arrivals == 0, "an Arrive was never answered");
    EXPECT(actor, idset_is_empty(&daemon->worlds), "it was never told to forget world %u",
           idset_next(&daemon->worlds, 0));
}
