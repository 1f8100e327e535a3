#include "launcher.h"

#include "client.h"
#include "daemon.h"
#include "faults.h"
#include "lib/placement/spawn_spec.h"
#include "oracle.h"
#include "scenario.h"

enum {
    FIRST_ASKER = 1000000 /* jobs' clients count from 1 */
};

/* A call into the head that must wait for its turn. */
struct call {
    struct launcher *launcher;
    uint64_t client;
    Msg *msg;
    uint32_t node;
    enum host_event host_event;
    char *detail;
};

static msec_t now_at(const struct launcher *launcher)
{
    return launcher->station.actor.agenda->now;
}

static void call_free(void *arg)
{
    struct call *call = arg;

    wire_free(call->msg);
    free(call->detail);
    free(call);
}

static void call_later(struct call call, msec_t delay, event_fn *run)
{
    struct actor *actor = &call.launcher->station.actor;

    after(actor, delay, run, agenda_keep(actor->agenda, xmemdup(&call, sizeof call), call_free));
}

static void pass_client_message(void *arg)
{
    struct call *call = arg;
    struct launcher *launcher = call->launcher;

    if (launcher->closing) {
        idset_remove(&launcher->asking, call->client);
    } else if (!call->msg) {
        head_client_gone(launcher->head, call->client, now_at(launcher));
    } else {
        trace(&launcher->station.actor, "%s from client %u", msg_body(call->msg)->descriptor->name,
              (unsigned)call->client);
        head_client_message(launcher->head, call->client, call->msg, now_at(launcher));
    }
}

void launcher_post(struct sim *sim, uint64_t client, msec_t delay, const ProtobufCMessage *body)
{
    Msg msg = msg_wrap(body);

    call_later((struct call){.launcher = sim->launcher, .client = client, .msg = wire_copy(&msg)}, delay,
               pass_client_message);
}

void launcher_lose_client(struct job *job)
{
    call_later((struct call){.launcher = job->sim->launcher, .client = job->client}, 0, pass_client_message);
}

void launcher_ask(struct sim *sim, const Ask *ask)
{
    idset_add(&sim->launcher->asking, ++sim->launcher->last_client);
    launcher_post(sim, sim->launcher->last_client, 0, &ask->base);
}

void launcher_stop_pool(struct sim *sim)
{
    sim->stopping = true;
    launcher_ask(sim, &(Ask){WIRE(ask), .what = ASK__WHAT__STOP});
}

static void close_tree(void *arg)
{
    struct launcher *launcher = arg;

    trace(&launcher->station.actor, "closes the tree");
    launcher->closing = true;
    tree_head_close(launcher->tree, now_at(launcher));
    cues_notice(launcher->station.sim, STAGE_CLOSE, NULL);
}

static void audit(const struct launcher *launcher)
{
    const struct sim *sim = launcher->station.sim;

    EXPECT(&launcher->station.actor, idset_is_empty(&launcher->asking), "an Ask was never answered");
    for (uint32_t node = 0; node < sim->hosts.count; node++) {
        const struct host *host = sim->hosts.items[node];

        if (host->given_up || !host->greeted)
            continue;
        EXPECT(&launcher->station.actor, tree_head_backlog(launcher->tree, node) == 0,
               "it keeps old messages for replay to %s", host->spec->name);
        daemon_audit(host->daemon);
    }
}

static void wind_up(void *arg)
{
    struct launcher *launcher = arg;
    struct sim *sim = launcher->station.sim;

    if (sim->audits && !sim->stopping)
        audit(launcher);
    if (sim->shared)
        launcher_stop_pool(sim);
    else
        close_tree(launcher);
}

/* Before an audit the pool lies idle until every fault has had all its effects. */
static void wind_up_if_done(struct launcher *launcher)
{
    struct sim *sim = launcher->station.sim;
    msec_t idle = 0;

    VEC_EACH (job, &sim->jobs)
        if (!(*job)->ended)
            return;
    if (sim->audits) {
        cues_cancel(sim);
        idle = (sim->calm_at > now_at(launcher) ? sim->calm_at - now_at(launcher) : 0) +
               3 * (msec_t)sim->pool->host_timeout_ms +
               (msec_t)sim->pool->start_timeout_ms * !idset_is_empty(&launcher->asking);
    }
    after(&launcher->station.actor, idle, wind_up, launcher);
}

static void to_nodes(void *ctx, const struct idset *nodes, const ProtobufCMessage *body)
{
    struct launcher *launcher = ctx;
    struct sim *sim = launcher->station.sim;
    struct blob *message = msg_pack(body);
    Msg msg = msg_wrap(body);

    if (sim->agenda.tracing) {
        char *list = idset_format(nodes);

        trace(&launcher->station.actor, "%s to n%s", body->descriptor->name, list);
        free(list);
    }
    oracle_head_sends(sim, &msg);
    IDSET_EACH (node, nodes)
        ledger_sent(&sim->hosts.items[node]->down, message);
    launcher->messages++;
    tree_head_send(launcher->tree, nodes, message);
    blob_unref(message);
    cues_notice(sim, msg.body_case, sim->hosts.items[idset_next(nodes, 0)]);
}

static void to_client(void *ctx, uint64_t client, const ProtobufCMessage *body)
{
    struct launcher *launcher = ctx;
    Msg msg = msg_wrap(body);

    if (client < FIRST_ASKER)
        client_receive(launcher->station.sim->jobs.items[client - 1], &msg);
    else if (msg.body_case == MSG__BODY_ANSWER)
        EXPECT(&launcher->station.actor, idset_remove(&launcher->asking, client), "an Ask is answered twice");
}

static void add_hosts(void *ctx, HostSpec *const *hosts, size_t count)
{
    struct launcher *launcher = ctx;
    struct sim *sim = launcher->station.sim;
    bool *here = xcalloc(count, sizeof *here);

    for (size_t i = 0; i < count; i++)
        here[i] = scenario_add_host(sim, hosts[i])->machine == &sim->launch_machine;
    tree_head_add(launcher->tree, hosts, here, count, now_at(launcher));
    free(here);
}

static void dismiss(void *ctx, uint32_t node)
{
    struct launcher *launcher = ctx;

    trace(&launcher->station.actor, "dismisses n%u", node);
    launcher->station.sim->hosts.items[node]->given_up = true;
    tree_head_dismiss(launcher->tree, node, now_at(launcher));
}

static void record(void *ctx, const JobStatus *status)
{
    struct launcher *launcher = ctx;
    struct job *job = launcher->station.sim->jobs.items[strtoul(status->name, NULL, 10)];

    if (status->state != JOB_STATUS__STATE__ENDED)
        return;
    oracle_job_ended(job);
    wind_up_if_done(launcher);
}

static void stopped(void *launcher)
{
    after(launcher, 0, close_tree, launcher);
}

static const struct head_ops head_ops = {
    .to_nodes = to_nodes,
    .to_client = to_client,
    .add_hosts = add_hosts,
    .dismiss = dismiss,
    .translate_spawn = spawn_translate,
    .record = record,
    .stopped = stopped,
};

static void on_message(void *ctx, uint32_t node, const uint8_t *data, size_t size)
{
    struct launcher *launcher = ctx;
    struct sim *sim = launcher->station.sim;
    struct host *host = sim->hosts.items[node];
    bool bulk = ledger_expects(&host->daemon->bulk, data, size);
    Msg *msg =
        ledger_arrived(bulk ? &host->daemon->bulk : &host->daemon->up, &launcher->station.actor, data, size);

    EXPECT(&launcher->station.actor, !host->failed, "a message came from n%u after its loss", node);
    trace(&launcher->station.actor, "%s from n%u", msg_body(msg)->descriptor->name, node);
    host->greeted = true;
    launcher->messages++;
    if (!launcher->closing)
        head_node_message(launcher->head, node, msg, now_at(launcher));
    cues_notice(sim, msg->body_case, host);
    wire_free(msg);
}

static void pass_host_event(void *arg)
{
    const struct call *call = arg;
    struct launcher *launcher = call->launcher;

    if (!launcher->closing)
        head_host_event(launcher->head, call->node, call->host_event, call->detail, "", now_at(launcher));
}

static void on_host_event(void *ctx, uint32_t node, enum host_event host_event, const char *detail,
                          const char *hint)
{
    struct launcher *launcher = ctx;

    trace(&launcher->station.actor, "news of n%u: %s", node,
          host_event == HOST_BACK     ? "it is back"
          : host_event == HOST_FENCED ? "it is fenced"
                                      : detail);
    if (host_event == HOST_FAILED || host_event == HOST_LOST)
        oracle_host_lost(launcher->station.sim, launcher->station.sim->hosts.items[node], detail);
    call_later(
        (struct call){
            .launcher = launcher, .node = node, .host_event = host_event, .detail = xstrdup(detail)},
        0, pass_host_event);
}

static void on_debug_log(void *launcher, const char *line)
{
    trace(launcher, "%s", line);
}

static void leave(void *station)
{
    trace(station, "exits");
    station_exit(station);
}

static void on_closed(void *launcher)
{
    after(launcher, 0, leave, launcher);
}

static const struct tree_head_ops tree_head_ops = {
    .tree = {link_send, link_drop, station_listener, agent_start, agent_booted, agent_cancel, on_message,
             on_closed},
    .host_event = on_host_event,
    .debug_log = on_debug_log,
};

static void on_frame(void *self, void *link, const struct frame *frame)
{
    struct launcher *launcher = self;

    if (frame->flags & FRAME_TCP_OK)
        launcher->station.sim->hosts.items[frame->node]->tcp_ok = true;
    tree_head_receive(launcher->tree, link, frame, now_at(launcher));
}

static void on_link_end(void *self, void *link)
{
    tree_head_link_ended(((struct launcher *)self)->tree, link, "reset", now_at(self));
}

static void on_agent_end(void *self, const struct agent_end *end)
{
    tree_head_agent_ended(((struct launcher *)self)->tree, end, now_at(self));
}

static const struct station_ops station_ops = {on_frame, on_link_end, on_agent_end};

static msec_t deadline_of_head(const struct launcher *launcher)
{
    return launcher->closing ? MSEC_NEVER : head_deadline(launcher->head);
}

static msec_t deadline(void *self)
{
    const struct launcher *launcher = self;

    return msec_min(tree_head_deadline(launcher->tree), deadline_of_head(launcher));
}

static void tick(void *self)
{
    struct launcher *launcher = self;

    if (tree_head_deadline(launcher->tree) <= now_at(launcher))
        tree_head_tick(launcher->tree, now_at(launcher));
    if (deadline_of_head(launcher) <= now_at(launcher))
        head_tick(launcher->head, now_at(launcher));
}

static void launcher_free(void *arg)
{
    struct launcher *launcher = arg;

    head_free(launcher->head);
    tree_head_free(launcher->tree);
    station_clear(&launcher->station);
    idset_clear(&launcher->asking);
    free(launcher);
}

void launcher_start(struct sim *sim)
{
    struct launcher *launcher = sim->launcher =
        agenda_keep(&sim->agenda, xmalloc(sizeof *launcher), launcher_free);
    struct tree_head_config tree = {sim->starts, sim->pool->fanout, (msec_t)sim->pool->start_timeout_ms,
                                    (msec_t)sim->pool->host_timeout_ms};
    struct head_config head = {
        .pool = sim->pool, .id = "51", .secret = "secret", .host = "head", .shared = sim->shared};

    *launcher = (struct launcher){
        .station = {.actor = actor_new(&sim->agenda, "head"),
                    .sim = sim,
                    .network = &sim->network,
                    .machine = &sim->launch_machine,
                    .ops = &station_ops},
        .last_client = FIRST_ASKER,
    };
    launcher->station.actor.deadline = deadline;
    launcher->station.actor.tick = tick;
    station_join(&launcher->station, NODE_HEAD);
    launcher->tree = tree_head_new(&tree, &tree_head_ops, launcher, sim->agenda.now);
    launcher->head = head_new(&head, &head_ops, launcher, sim->agenda.now);
    actor_rearm(&launcher->station.actor);
}
