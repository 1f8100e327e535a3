#include "launcher.h"

#include "client.h"
#include "daemon.h"
#include "faults.h"
#include "lib/placement/spawn_spec.h"
#include "oracle.h"
#include "scale.h"
#include "scenario.h"

enum {
    FIRST_ASKER = 1000000 /* jobs' clients count from 1 */
};

/* A call into the head that must wait for its turn. */
struct call {
    struct launcher *launcher;
    struct head_event event;
    bool ends_job; /* it is about the last record of a job */
};

static msec_t now_at(const struct launcher *launcher)
{
    return launcher->station.actor.agenda->now;
}

static const char *name_of(const struct blob *message)
{
    return protobuf_c_message_descriptor_get_field(&msg__descriptor, msg_type(message))->name;
}

static void call_free(void *arg)
{
    struct call *call = arg;

    blob_unref(call->event.message);
    wire_free((JobSpec *)call->event.spec);
    free(call);
}

static void step(struct launcher *launcher, struct head_event event)
{
    scale_time_head(launcher, true);
    service_step(launcher->service, &event, now_at(launcher));
    scale_time_head(launcher, false);
}

static void wind_up_if_done(struct launcher *launcher);

static void make_call(void *arg)
{
    const struct call *call = arg;
    struct launcher *launcher = call->launcher;
    const struct head_event *event = &call->event;

    if (launcher->closing)
        idset_remove(&launcher->asking, event->client);
    if (event->message)
        trace(&launcher->station.actor, "%s from client %u", name_of(event->message),
              (unsigned)event->client);
    step(launcher, *event);
    if (call->ends_job && --launcher->unwritten_ends == 0)
        wind_up_if_done(launcher);
}

/* Takes what `event` points to. */
static void step_later(struct launcher *launcher, msec_t delay, struct head_event event, bool ends_job)
{
    struct actor *actor = &launcher->station.actor;
    struct call call = {launcher, event, ends_job};

    after(actor, delay, make_call, agenda_keep(actor->agenda, xmemdup(&call, sizeof call), call_free));
}

void launcher_client_sends(struct sim *sim, uint64_t client, msec_t delay, const ProtobufCMessage *body)
{
    step_later(sim->launcher, delay,
               (struct head_event){HEAD_CLIENT_MESSAGE, .client = client, .message = msg_pack(body)}, false);
}

void launcher_lose_client(struct job *job)
{
    step_later(job->sim->launcher, 0, (struct head_event){HEAD_CLIENT_GONE, .client = job->client}, false);
}

void launcher_ask(struct sim *sim, const Ask *ask)
{
    idset_add(&sim->launcher->asking, ++sim->launcher->last_client);
    launcher_client_sends(sim, sim->launcher->last_client, 0, &ask->base);
}

void launcher_stop_pool(struct sim *sim)
{
    sim->stopping = true;
    launcher_ask(sim, &(Ask){WIRE(ask), .what = ASK__WHAT__STOP});
}

static void on_closing(void *arg)
{
    struct launcher *launcher = arg;

    trace(&launcher->station.actor, "closes the tree");
    launcher->closing = true;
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
        EXPECT(&launcher->station.actor, service_backlog(launcher->service, node) == 0,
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
    if (!sim->pool->one_job)
        launcher_stop_pool(sim);
    else
        step(launcher, (struct head_event){.kind = HEAD_CLOSE});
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

static void on_sent(void *ctx, const struct idset *nodes, struct blob *message)
{
    struct launcher *launcher = ctx;
    struct sim *sim = launcher->station.sim;
    bool was_timed = scale_time_head(launcher, false);
    Msg *msg = msg_unpack(message->data, message->size);

    if (sim->agenda.tracing) {
        char *list = idset_format(nodes);

        trace(&launcher->station.actor, "%s to n%s", name_of(message), list);
        free(list);
    }
    oracle_head_sends(sim, msg);
    IDSET_EACH (node, nodes)
        ledger_sent(&sim->hosts.items[node]->down, message);
    launcher->messages++;
    cues_notice(sim, msg->body_case, sim->hosts.items[idset_next(nodes, 0)]);
    wire_free(msg);
    scale_time_head(launcher, was_timed);
}

static void to_client(void *ctx, uint32_t client, struct blob *message)
{
    struct launcher *launcher = ctx;
    bool was_timed = scale_time_head(launcher, false);
    Msg *msg = msg_unpack(message->data, message->size);

    if (client < FIRST_ASKER)
        client_receive(launcher->station.sim->jobs.items[client - 1], msg);
    else if (msg->body_case == MSG__BODY_ANSWER)
        EXPECT(&launcher->station.actor, idset_remove(&launcher->asking, client), "an Ask is answered twice");
    wire_free(msg);
    scale_time_head(launcher, was_timed);
}

static void locate_hosts(void *ctx, HostSpec *const *hosts, size_t count, bool *here)
{
    struct sim *sim = ((struct launcher *)ctx)->station.sim;

    for (size_t i = 0; i < count; i++)
        here[i] = scenario_add_host(sim, hosts[i])->machine == &sim->launch_machine;
}

static void on_dismissed(void *ctx, uint32_t node)
{
    struct launcher *launcher = ctx;

    trace(&launcher->station.actor, "dismisses n%u", node);
    launcher->station.sim->hosts.items[node]->given_up = true;
}

/* Now and then the file system is stuck for longer than the head waits. */
static msec_t file_delay(struct sim *sim)
{
    if (sim->weather == WEATHER_CALM)
        return 0;
    return roughly(&sim->agenda, 0, percent(&sim->agenda, 3) ? 15000 : 20);
}

static void translate_spawn(void *ctx, const struct spawn_order *order)
{
    struct launcher *launcher = ctx;
    struct error err = {0};
    JobSpec *spec = spawn_translate(order->parent, order->app, order->spawn, &err);

    EXPECT(&launcher->station.actor, spec, "a spawn is not understood: %s", err.text);
    step_later(
        launcher, file_delay(launcher->station.sim),
        (struct head_event){HEAD_SPAWN_TRANSLATED, .job = order->job, .spawn = order->id, .spec = spec},
        false);
}

static void record(void *ctx, uint32_t id, const JobStatus *status)
{
    struct launcher *launcher = ctx;
    struct sim *sim = launcher->station.sim;
    bool ended = status->state == JOB_STATUS__STATE__ENDED;

    if (ended)
        oracle_job_ended(sim->jobs.items[strtoul(status->name, NULL, 10)]);
    launcher->unwritten_ends += ended;
    launcher->writing_until = msec_max(launcher->writing_until, now_at(launcher)) + file_delay(sim);
    step_later(launcher, launcher->writing_until - now_at(launcher),
               (struct head_event){HEAD_RECORDED, .job = id}, ended);
}

static void on_received(void *ctx, uint32_t node, struct blob *message)
{
    struct launcher *launcher = ctx;
    struct sim *sim = launcher->station.sim;
    bool was_timed = scale_time_head(launcher, false);
    struct host *host = sim->hosts.items[node];
    bool bulk = ledger_expects(&host->daemon->bulk, message->data, message->size);
    Msg *msg = ledger_arrived(bulk ? &host->daemon->bulk : &host->daemon->up, &launcher->station.actor,
                              message->data, message->size);

    EXPECT(&launcher->station.actor, !host->failed, "a message came from n%u after its loss", node);
    trace(&launcher->station.actor, "%s from n%u", msg_body(msg)->descriptor->name, node);
    host->greeted = true;
    launcher->messages++;
    cues_notice(sim, msg->body_case, host);
    wire_free(msg);
    scale_time_head(launcher, was_timed);
}

static char *on_host_event(void *ctx, uint32_t node, enum host_event host_event, const char *detail)
{
    struct launcher *launcher = ctx;

    trace(&launcher->station.actor, "host event of n%u: %s", node,
          host_event == HOST_BACK     ? "it is back"
          : host_event == HOST_FENCED ? "it is fenced"
                                      : detail);
    if (host_event == HOST_FAILED || host_event == HOST_LOST)
        oracle_host_lost(launcher->station.sim, launcher->station.sim->hosts.items[node], detail);
    return NULL;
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

static const struct tree_ops links = {.send = link_send,
                                      .drop = link_drop,
                                      .listener = station_listener,
                                      .start = agent_start,
                                      .booted = agent_booted,
                                      .cancel = agent_cancel};
static const struct service_ops service_ops = {.to_client = to_client,
                                               .locate_hosts = locate_hosts,
                                               .host_event = on_host_event,
                                               .translate_spawn = translate_spawn,
                                               .record = record,
                                               .debug_log = on_debug_log,
                                               .closed = on_closed};
static const struct service_observer observer = {on_sent, on_received, on_dismissed, on_closing};

static void on_frame(void *self, void *link, const struct frame *frame)
{
    struct launcher *launcher = self;

    if (frame->flags & FRAME_TCP_OK)
        launcher->station.sim->hosts.items[frame->node]->tcp_ok = true;
    step(launcher, (struct head_event){HEAD_FRAME, .link = link, .frame = frame});
}

static void on_link_end(void *self, void *link)
{
    step(self, (struct head_event){HEAD_LINK_ENDED, .link = link, .detail = "reset"});
}

static void on_agent_end(void *self, const struct agent_end *end)
{
    step(self, (struct head_event){HEAD_AGENT_ENDED, .agent_end = end});
}

static const struct station_ops station_ops = {on_frame, on_link_end, on_agent_end};

static msec_t deadline(void *self)
{
    return service_deadline(((struct launcher *)self)->service);
}

static void tick(void *self)
{
    step(self, (struct head_event){.kind = HEAD_TICK});
}

static void launcher_free(void *arg)
{
    struct launcher *launcher = arg;

    service_free(launcher->service);
    station_clear(&launcher->station);
    idset_clear(&launcher->asking);
    free(launcher);
}

void launcher_start(struct sim *sim)
{
    struct launcher *launcher = sim->launcher =
        agenda_keep(&sim->agenda, xmalloc(sizeof *launcher), launcher_free);
    struct head_config head = {.pool = sim->pool, .id = "51", .secret = "secret", .host = "head"};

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
    scale_time_head(launcher, true);
    launcher->service = service_new(&(struct service_config){.head = head,
                                                             .starts = sim->starts,
                                                             .links = &links,
                                                             .links_ctx = launcher,
                                                             .ops = &service_ops,
                                                             .observer = &observer,
                                                             .ctx = launcher},
                                    sim->agenda.now);
    scale_time_head(launcher, false);
    actor_rearm(&launcher->station.actor);
}
